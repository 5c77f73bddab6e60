// Checks a plan that has a budget by playing it through, and shares no code with the planner.
#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "ir/plan.h"

namespace thimble {

// Follows what each byte of the arena holds, with every symbol at its bound, and trusts no
// lifetime. Fails if a step reads a value that was overwritten or has not arrived, if a transfer is
// disturbed, if more than `bytes` are taken, or if outputs or state end up other than under
// `original`.
absl::Status Replay(const Plan& plan, const Plan& original, int64_t bytes);

}  // namespace thimble
