// Reverse-mode differentiation of a graph, as further nodes of the same graph.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/graph.h"

namespace thimble {

// Whether a gradient goes from the result of `node` to its input `x`. None passes an integer, a
// bool, or a function that moves in steps, such as floor.
bool PassesGradient(const Graph& graph, const Node& node, ValueId x);

// Adds nodes of the gradient role that compute the gradient of sum(y * dy) for the inputs
// `sources`, with `dy` held fixed, and returns those gradients. Each node has the origins of the
// one that it differentiates. It may leave nodes that nothing reads, but no gradient waits for one
// of a value that is not between a source and `y`.
//
// The graph must be unfused. Ties for a minimum or maximum share its gradient, except that a tie
// with a value that needs no gradient gets none, as at ReLU's 0. The error names a node on the way
// that has no rule.
absl::StatusOr<std::vector<ValueId>> AddGradients(Graph& graph, ValueId y, ValueId dy,
                                                  absl::Span<const ValueId> sources);

}  // namespace thimble
