// What all parts of the extension module share: errors, arrays, the GIL and forks.
#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "thimble/runtime.h"

namespace thimble::python {

namespace nb = nanobind;

// Errors

// Throws what becomes the status's exception of thimble.errors. It needs no GIL.
[[noreturn]] void Raise(const absl::Status& status);

inline void Ok(const absl::Status& status) {
  if (!status.ok()) Raise(status);
}
template <typename T>
T Ok(absl::StatusOr<T> result) {
  if (!result.ok()) Raise(result.status());
  return *std::move(result);
}

// Text from a model or a file, which need not be UTF-8.
nb::str Text(std::string_view text);

// Arguments and results. Each type is any Python object, under the name that the stubs give it.

inline bool IsAnything(PyObject* /*object*/) { return true; }

// NOLINTBEGIN(google-explicit-constructor)
class Array : public nb::object {
  NB_OBJECT_DEFAULT(Array, object, "numpy.typing.NDArray[typing.Any]", IsAnything)
};
class ArrayLike : public nb::object {
  NB_OBJECT_DEFAULT(ArrayLike, object, "object", IsAnything)
};
class DTypeLike : public nb::object {
  NB_OBJECT_DEFAULT(DTypeLike, object, "numpy.typing.DTypeLike", IsAnything)
};
class PathLike : public nb::object {
  NB_OBJECT_DEFAULT(PathLike, object, "str | os.PathLike[str]", IsAnything)
};
class SizeLike : public nb::object {
  NB_OBJECT_DEFAULT(SizeLike, object, "int | str", IsAnything)
};
// NOLINTEND(google-explicit-constructor)

std::string ToPath(nb::handle path);
// From a number, or from text such as "64MiB".
int64_t ToBytes(nb::handle size);

// Arrays

// Takes a thimble.Tensor, an OrtValue, a NumPy array, a DLPack object or whatever NumPy converts.
// The tensor shares a dense, aligned array in native byte order, and keeps it alive; any other is
// copied. So it is only for reading. `name` is the input's, for messages. Python's own numbers and
// lists, which have no element type, take `wanted` if they can.
Tensor ToTensor(nb::handle value, std::string_view name = "",
                std::optional<DType> wanted = std::nullopt);
// The same without ever copying, for a tensor that will be written. Raises where that cannot be.
Tensor ToWritableTensor(nb::handle value, std::string_view name = "");
// From a mapping of names to what ToTensor takes.
TensorMap ToTensorMap(nb::handle mapping);

// An array that shares the elements of a host tensor, which may be a view, and keeps them alive. A
// remote tensor raises, as HostData does.
Array ToArray(Tensor tensor);
nb::typed<nb::dict, nb::str, Array> ToArrays(const TensorMap& tensors);

DType ToDType(nb::handle dtype);
// A numpy.dtype. Types that NumPy lacks come from the package ml_dtypes.
nb::object ToNumpyDType(DType dtype);

// The GIL

// Holds a Python object. It may be dropped on any thread, with the GIL or without.
std::shared_ptr<const void> KeepAlive(nb::object object);

// Releases the GIL, for a call into the library. It raises in a child that was forked while another
// thread stayed in such a call, since the library's locks may then be held for ever.
class WithoutGil {
 public:
  WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  PyThreadState* thread_;
};

// Takes the GIL, for a call from the library back into Python, on any thread.
class WithGil {
 public:
  WithGil();
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil();

 private:
  bool was_in_library_;
  PyGILState_STATE state_;
};

// Calls a function that gives a Status or a StatusOr, without the GIL, and raises its error.
template <typename Function>
auto Call(const Function& function) {
  const WithoutGil released;
  return Ok(function());
}

// Forks

// How many forks lie between this process and the one that imported the module.
int ForkCount();
// Call it before any use of OpenCL. Drivers do not survive a fork, so it raises in the child of a
// process that has called it.
void UseOpenCl();
[[noreturn]] void RaiseForked(std::string_view what);
// Without the GIL, since threads that it joins may need that.
void DestroyWithoutGil(void* object, void (*destroy)(void*));

// Holds an object with threads, locks or driver handles. In a forked child it cannot be reached,
// and is never destroyed.
template <typename T>
class OwnProcess {
 public:
  explicit OwnProcess(T value) : value_(new T(std::move(value))) {}
  OwnProcess(OwnProcess&& other) noexcept
      : value_(std::exchange(other.value_, nullptr)), forks_(other.forks_) {}
  OwnProcess& operator=(OwnProcess&& other) noexcept {
    std::swap(value_, other.value_);
    std::swap(forks_, other.forks_);
    return *this;
  }
  ~OwnProcess() {
    if (value_ == nullptr || inherited()) return;
    DestroyWithoutGil(value_, [](void* value) { delete static_cast<T*>(value); });
  }

  bool inherited() const { return forks_ != ForkCount(); }
  // What a child has of it, whose threads are gone.
  const T& remains() const { return *value_; }
  // `what` names it in the error, such as "runner".
  T& Get(std::string_view what) const {
    if (inherited()) RaiseForked(what);
    return *value_;
  }

 private:
  T* value_;
  int forks_ = ForkCount();
};

}  // namespace thimble::python
