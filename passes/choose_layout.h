// Layout choice.
#pragma once

#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "ir/target.h"

namespace thimble {

// If the target prefers it, makes every conv and pool channels-last between two transposes, and
// pushes the second through the ops that follow until it meets its inverse.
absl::StatusOr<bool> ChooseLayout(Graph& graph, const Target& target);

}  // namespace thimble
