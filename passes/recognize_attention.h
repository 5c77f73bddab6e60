// Recognition of attention.
#pragma once

#include "absl/status/statusor.h"
#include "ir/graph.h"

namespace thimble {

// Replaces matmul, scales and masks, softmax and matmul by one attention between transposes, unless
// something else reads the scores. A mask that selects becomes one that adds, which is the same as
// long as the scores that it hides are finite.
absl::StatusOr<bool> RecognizeAttention(Graph& graph);

}  // namespace thimble
