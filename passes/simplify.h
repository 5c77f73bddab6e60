// Algebraic clean-up.
#pragma once

#include "absl/status/statusor.h"
#include "ir/graph.h"

namespace thimble {

// Removes identities, merges chains of views and casts, and respells ops as cheaper ones.
absl::StatusOr<bool> Simplify(Graph& graph);

}  // namespace thimble
