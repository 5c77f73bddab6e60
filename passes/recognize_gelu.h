// Recognition of GELU.
#pragma once

#include "absl/status/statusor.h"
#include "ir/graph.h"

namespace thimble {

// Replaces the erf and the tanh form, however their sums and products are arranged, each by its own
// scalar op.
absl::StatusOr<bool> RecognizeGelu(Graph& graph);

}  // namespace thimble
