// Constant folding.
#pragma once

#include "absl/status/statusor.h"
#include "ir/graph.h"

namespace thimble {

// Replaces small results that depend on literals alone by literals. Anything larger, and anything
// that depends on a weight, stays a recipe.
absl::StatusOr<bool> FoldConstants(Graph& graph);

}  // namespace thimble
