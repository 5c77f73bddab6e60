// Moves tensors to the slower tier of memory between their producer and their distant consumers.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "ir/swap_options.h"

namespace thimble {

// Adds a swap_out right after a tensor's producer and, for its distant consumers, a swap_in right
// after a trigger, which it names in `after`. Returns the added ops, in order. The other ops keep
// their order. A graph that already has swaps is left alone, and so is one on an error.
absl::StatusOr<std::vector<NodeId>> InsertSwaps(Graph& graph, const SwapOptions& options = {});

}  // namespace thimble
