// Recognition of softmax.
#pragma once

#include "absl/status/statusor.h"
#include "ir/graph.h"

namespace thimble {

// Replaces a spelled-out softmax that subtracts the maximum. One that does not can overflow where
// the op does not, and is left as it is.
absl::StatusOr<bool> RecognizeSoftmax(Graph& graph);

}  // namespace thimble
