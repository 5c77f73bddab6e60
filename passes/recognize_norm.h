// Recognition of layer and RMS normalisation.
#pragma once

#include "absl/status/statusor.h"
#include "ir/graph.h"

namespace thimble {

// Replaces a spelled-out normalisation over the last axes. Scale and bias stay maps.
absl::StatusOr<bool> RecognizeNorm(Graph& graph);

}  // namespace thimble
