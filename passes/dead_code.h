// Dead code elimination.
#pragma once

#include "absl/status/statusor.h"
#include "ir/graph.h"

namespace thimble {

// Removes the nodes that no output depends on. The inputs stay, used or not.
absl::StatusOr<bool> RemoveDeadCode(Graph& graph);

}  // namespace thimble
