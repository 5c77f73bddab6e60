// Common subexpression elimination.
#pragma once

#include "absl/status/statusor.h"
#include "ir/graph.h"

namespace thimble {

// Merges nodes that have the same op, inputs, attributes and role.
absl::StatusOr<bool> EliminateCommonSubexpressions(Graph& graph);

}  // namespace thimble
