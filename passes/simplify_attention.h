// Clean-up of the operands of attention.
#pragma once

#include "absl/status/statusor.h"
#include "ir/graph.h"

namespace thimble {

// Moves into each attention what it can do for free: factors on q and k, the repetition of K/V
// heads and the broadcast of its mask.
absl::StatusOr<bool> SimplifyAttention(Graph& graph);

}  // namespace thimble
