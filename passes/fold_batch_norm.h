// Batch-norm folding.
#pragma once

#include "absl/status/statusor.h"
#include "ir/graph.h"

namespace thimble {

// Moves constant per-channel factors after a conv or a matmul into its constant weights, and sums
// the constant offsets into one bias. It reads no weight: the arithmetic becomes their recipe.
absl::StatusOr<bool> FoldBatchNorm(Graph& graph);

}  // namespace thimble
