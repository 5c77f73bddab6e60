// Helpers for passing absl::Status up the stack. No public header includes this one.
#pragma once

#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace thimble {

// An InvalidArgument error whose message joins `parts`.
template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// An Unimplemented error, for input that is valid but that Thimble cannot handle.
template <typename... Parts>
absl::Status Unsupported(const Parts&... parts) {
  return absl::UnimplementedError(absl::StrCat(parts...));
}

// `status` with "context: " before its message. OK stays OK.
inline absl::Status WithContext(const absl::Status& status, std::string_view context) {
  if (status.ok() || context.empty()) return status;
  return {status.code(), absl::StrCat(context, ": ", status.message())};
}

template <typename T>
absl::StatusOr<T> WithContext(absl::StatusOr<T> result, std::string_view context) {
  if (result.ok()) return result;
  return WithContext(result.status(), context);
}

}  // namespace thimble

#define RETURN_IF_ERROR(...)                                                 \
  do {                                                                       \
    if (absl::Status status_ = (__VA_ARGS__); !status_.ok()) return status_; \
  } while (false)

#define THIMBLE_JOIN_(a, b) a##b
#define THIMBLE_JOIN(a, b) THIMBLE_JOIN_(a, b)
// NOLINTBEGIN(bugprone-macro-parentheses): `lhs` may be a declaration.
#define THIMBLE_ASSIGN_OR_RETURN(result, lhs, ...)     \
  auto result = (__VA_ARGS__);                         \
  if (!result.ok()) return std::move(result).status(); \
  lhs = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
#define ASSIGN_OR_RETURN(lhs, ...) \
  THIMBLE_ASSIGN_OR_RETURN(THIMBLE_JOIN(result_, __LINE__), lhs, __VA_ARGS__)
