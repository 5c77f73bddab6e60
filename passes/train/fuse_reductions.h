// Moves a map into the reduction after it.
#pragma once

#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "ir/target.h"

namespace thimble {

// Makes a map_reduce of each sum, mean or max that alone reads a map, if the target claims it.
absl::StatusOr<bool> FuseReductions(Graph& graph, const Target& target);

}  // namespace thimble
