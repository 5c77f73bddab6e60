// Scheduling.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "ir/graph.h"

namespace thimble {

// Orders the nodes so that few bytes are live at once, and never more than in the present order.
// Each view and constant stands just before its first user.
absl::StatusOr<bool> Schedule(Graph& graph);

// A valid order of the nodes that the outputs need. It follows the steps of `preferred`, and then
// the outputs, putting before each whatever it needs, depth first.
std::vector<NodeId> CompleteOrder(const Graph& graph, std::vector<NodeId> preferred);

// The size of a tensor, for comparing it with others, with each symbol taken to be large.
double TypicalBytes(const TensorType& type);

}  // namespace thimble
