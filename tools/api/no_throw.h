// Keeps exceptions from crossing the public API.
#pragma once

#include <exception>
#include <new>

#include "absl/status/status.h"

namespace thimble {

// Our own code throws nothing, but the standard library does when memory or threads run out.
template <typename Function>
auto NoThrow(const Function& function) -> decltype(function()) {
  try {
    return function();
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of memory");
  } catch (const std::exception& error) {
    return absl::InternalError(error.what());
  }
}

}  // namespace thimble
