// What the bindings of Thimble's own API share.
#pragma once

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <exception>
#include <initializer_list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "tools/python/core.h"
#include "tools/python/session.h"

namespace thimble::python {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)

// NOLINTBEGIN(google-explicit-constructor)
class NamedArrays : public nb::object {
  NB_OBJECT_DEFAULT(NamedArrays, object, "collections.abc.Mapping[str, object]", IsAnything)
};
class NumpyDType : public nb::object {
  NB_OBJECT_DEFAULT(NumpyDType, object, "numpy.dtype[typing.Any]", IsAnything)
};
class Callable : public nb::object {
  NB_OBJECT_DEFAULT(Callable, object, "collections.abc.Callable[..., object]", IsAnything)
};
// NOLINTEND(google-explicit-constructor)

template <typename T>
T OrDefault(const T* given) {
  return given != nullptr ? *given : T();
}

inline std::string ToPathOrEmpty(const std::optional<PathLike>& path) {
  return path ? ToPath(*path) : "";
}

inline std::shared_ptr<const Device> ToDeviceOrNull(const std::optional<DeviceLike>& device) {
  return device ? ToDevice(*device) : nullptr;
}

// The position of `given` among `choices`, as the enumerator of that number.
int FindChoice(std::string_view argument, std::string_view given,
               std::initializer_list<std::string_view> choices);
template <typename Enum>
Enum Choose(std::string_view argument, std::string_view given,
            std::initializer_list<std::string_view> choices) {
  return static_cast<Enum>(FindChoice(argument, given, choices));
}

// A whole page as a notebook shows it, with its styles kept to itself.
nb::str InFrame(const std::string& page);

// An object that one thread may use at a time. Other threads wait for their turn.
template <typename T>
class Exclusive {
 public:
  // `what` names it in errors, and must be a literal.
  Exclusive(T value, const char* what) : value_(std::move(value)), what_(what) {}

  // Call it without the GIL, which the thread whose turn it is may need.
  template <typename Use>
  auto With(const Use& use) {
    T& value = value_.Get(what_);
    const std::scoped_lock turn(*mutex_);
    return use(value);
  }
  // As Call, for a function of the object.
  template <typename Use>
  auto Call(const Use& use) {
    return python::Call([&] { return With(use); });
  }
  // For a function that cannot fail.
  template <typename Use>
  auto Read(const Use& use) {
    const WithoutGil released;
    return With(use);
  }

 private:
  OwnProcess<T> value_;
  const char* what_;
  // A callback may come back to the object.
  std::unique_ptr<std::recursive_mutex> mutex_ = std::make_unique<std::recursive_mutex>();
};

// Keeps what Python raises in a callback from crossing the library.
class Callbacks {
 public:
  // Runs any handlers of signals and then `callback`, with the GIL. Once one of them has raised, it
  // runs nothing more and gives an error.
  absl::Status Run(absl::FunctionRef<void()> callback);

  // As Call, but raises what a callback has raised.
  template <typename Use>
  auto Call(const Use& use) {
    auto result = [&] {
      const WithoutGil released;
      return use();
    }();
    if (raised_) std::rethrow_exception(raised_);
    return Ok(std::move(result));
  }

 private:
  std::exception_ptr raised_;
};

}  // namespace thimble::python
