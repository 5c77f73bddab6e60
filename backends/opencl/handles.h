// OpenCL's C API in our terms: handles that release themselves, and errors as statuses.
#pragma once

#include <CL/cl.h>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "ir/status.h"

namespace thimble::opencl {

// Such as "CL_OUT_OF_RESOURCES".
std::string ErrorName(cl_int code);
// OK for CL_SUCCESS, and otherwise an error that names the call and the code.
absl::Status Check(cl_int code, std::string_view call);

// One reference to an OpenCL object, or null.
template <typename T, cl_int (*kRetain)(T), cl_int (*kRelease)(T)>
class Handle {
 public:
  Handle() = default;
  // Takes over a reference.
  static Handle Adopt(T raw) { return Handle(raw); }
  // Adds a reference.
  static Handle Retain(T raw) {
    if (raw != nullptr) kRetain(raw);
    return Handle(raw);
  }

  // Calls `create`, with a place for the error code after `arguments`.
  template <typename Create, typename... Arguments>
  static absl::StatusOr<Handle> Make(std::string_view call, Create create, Arguments... arguments) {
    cl_int code = CL_SUCCESS;
    Handle made(create(arguments..., &code));
    RETURN_IF_ERROR(Check(code, call));
    return made;
  }

  Handle(const Handle& other) : Handle(Retain(other.raw_)) {}
  Handle(Handle&& other) noexcept : raw_(std::exchange(other.raw_, nullptr)) {}
  Handle& operator=(Handle other) noexcept {
    std::swap(raw_, other.raw_);
    return *this;
  }
  ~Handle() {
    if (raw_ != nullptr) kRelease(raw_);
  }

  T get() const { return raw_; }
  explicit operator bool() const { return raw_ != nullptr; }

 private:
  explicit Handle(T raw) : raw_(raw) {}

  T raw_ = nullptr;
};

using ContextRef = Handle<cl_context, clRetainContext, clReleaseContext>;
using QueueRef = Handle<cl_command_queue, clRetainCommandQueue, clReleaseCommandQueue>;
using MemoryRef = Handle<cl_mem, clRetainMemObject, clReleaseMemObject>;
using ProgramRef = Handle<cl_program, clRetainProgram, clReleaseProgram>;
using KernelRef = Handle<cl_kernel, clRetainKernel, clReleaseKernel>;
using EventRef = Handle<cl_event, clRetainEvent, clReleaseEvent>;

// Returns when the command is done. The error of one that has failed names its own code.
absl::Status Await(const EventRef& event);

// These call one of the clGet...Info functions. `keys` are the object and the parameter's name.

template <typename T, typename Get, typename... Keys>
absl::StatusOr<T> Query(Get get, Keys... keys) {
  T value = {};
  // NOLINTNEXTLINE(bugprone-sizeof-expression): handles are pointers.
  RETURN_IF_ERROR(Check(get(keys..., sizeof(T), static_cast<void*>(&value), nullptr), "a query"));
  return value;
}

template <typename T, typename Get, typename... Keys>
absl::StatusOr<std::vector<T>> QueryList(Get get, Keys... keys) {
  size_t bytes = 0;
  RETURN_IF_ERROR(Check(get(keys..., 0, nullptr, &bytes), "a query"));
  std::vector<T> values(bytes / sizeof(T));  // NOLINT(bugprone-sizeof-expression)
  if (values.empty()) return values;
  RETURN_IF_ERROR(
      Check(get(keys..., bytes, static_cast<void*>(values.data()), nullptr), "a query"));
  return values;
}

// Empty if the query fails.
template <typename Get, typename... Keys>
std::string QueryText(Get get, Keys... keys) {
  std::vector<char> text = QueryList<char>(get, keys...).value_or(std::vector<char>());
  text.push_back('\0');
  return text.data();
}

}  // namespace thimble::opencl
