// Elementwise fusion.
#pragma once

#include "absl/status/statusor.h"
#include "ir/graph.h"

namespace thimble {

// Merges each map with the maps of its shape that only it needs, within the limits on a program.
// Nothing is computed more often than before.
absl::StatusOr<bool> FuseMaps(Graph& graph);

}  // namespace thimble
