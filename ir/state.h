// The rule that state links obey.
#pragma once

#include "absl/status/status.h"
#include "ir/signature.h"

namespace thimble {

// Whether each link joins an input and an output of one type that no other link names.
absl::Status CheckStateLinks(const Signature& signature);

}  // namespace thimble
