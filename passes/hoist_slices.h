// Computing only the rows that are used.
#pragma once

#include "absl/status/statusor.h"
#include "ir/graph.h"

namespace thimble {

// Moves a slice that keeps few rows above the ops that work row by row, if nothing needs the other
// rows. A classifier that reads one token then runs most of its last layer on that token alone.
absl::StatusOr<bool> HoistSlices(Graph& graph);

}  // namespace thimble
