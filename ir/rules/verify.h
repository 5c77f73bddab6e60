// The invariants of a graph.
#pragma once

#include "absl/status/status.h"
#include "ir/graph.h"

namespace thimble {

// Reports the first of these that does not hold:
// - Each value is an input or the result of exactly one node, and names that producer.
// - A node reads, and waits for, only inputs and the results of earlier nodes.
// - Each result's type and is_constant are what the op table and the node's inputs imply.
// - Each name's perm is empty or a permutation of its value's axes.
// - Inputs have distinct names and valid shapes; outputs have distinct names and exist.
// - Each symbol that the graph uses is, on its own, a size of some input.
absl::Status Verify(const Graph& graph);

}  // namespace thimble
