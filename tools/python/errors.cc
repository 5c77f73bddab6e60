// Statuses as exceptions, and the small conversions.

#include <exception>

#include "ir/io/byte_count.h"
#include "ir/status.h"
#include "tools/python/parts.h"

namespace thimble::python {
namespace {

struct StatusError : std::exception {
  explicit StatusError(absl::Status error) : status(std::move(error)) {}
  absl::Status status;
};

// In thimble.errors.
const char* ExceptionName(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kOutOfRange:
      return "InvalidArgument";
    case absl::StatusCode::kNotFound:
      return "NotFound";
    case absl::StatusCode::kAlreadyExists:
      return "AlreadyExists";
    case absl::StatusCode::kPermissionDenied:
      return "PermissionDenied";
    case absl::StatusCode::kResourceExhausted:
      return "ResourceExhausted";
    case absl::StatusCode::kFailedPrecondition:
      return "FailedPrecondition";
    case absl::StatusCode::kUnimplemented:
      return "Unimplemented";
    case absl::StatusCode::kDataLoss:
      return "DataLoss";
    default:
      return "Error";
  }
}

}  // namespace

void Raise(const absl::Status& status) { throw StatusError(status); }

void InitErrors() {
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const StatusError& error) {
      const nb::object type =
          nb::module_::import_("thimble.errors").attr(ExceptionName(error.status.code()));
      PyErr_SetObject(type.ptr(), Text(error.status.message()).ptr());
    }
  });
}

nb::str Text(std::string_view text) {
  PyObject* result =
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "backslashreplace");
  if (result == nullptr) nb::raise_python_error();
  return nb::steal<nb::str>(result);
}

std::string ToPath(nb::handle path) {
  PyObject* encoded = nullptr;
  if (PyUnicode_FSConverter(path.ptr(), static_cast<void*>(&encoded)) == 0) {
    nb::raise_python_error();
  }
  const auto bytes = nb::steal<nb::bytes>(encoded);
  return {bytes.c_str(), bytes.size()};
}

int64_t ToBytes(nb::handle size) {
  if (const auto bytes = ParseBytes(nb::str(size).c_str())) return *bytes;
  Raise(Invalid("expected a size such as '64MiB', or a positive number of bytes, but got ",
                nb::repr(size).c_str()));
}

}  // namespace thimble::python
