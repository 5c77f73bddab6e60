// Scheduling.
#pragma once

#include "absl/status/statusor.h"
#include "ir/graph.h"

namespace thimble {

// Orders the nodes so that few bytes are live at once, and never more than in the present order.
// Each view and constant stands just before its first user.
absl::StatusOr<bool> Schedule(Graph& graph);

}  // namespace thimble
