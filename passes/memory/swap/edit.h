// Chooses the swaps, writes them into a graph, and checks the result.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "passes/memory/swap/levels.h"
#include "passes/memory/swap/swap.h"

namespace thimble::swapping {

struct SwapIn {
  NodeId trigger;
  std::vector<NodeId> consumers;  // In order.
};

struct Swap {
  NodeId producer;
  std::vector<SwapIn> ins;
};

// The swaps for the results of forward steps among `producers` that are `seeds` or downstream.
std::vector<Swap> ChooseSwaps(const Graph& graph, const Levels& levels, const OpSet& seeds,
                              const OpSet& producers, const SwapOptions& options);

// A consumer that read a view of the tensor reads the same view of what is swapped in.
absl::StatusOr<Graph> ApplySwaps(const Graph& graph, const std::vector<Swap>& swaps);

// Checks that `edited` is valid, and that its outputs depend on the steps that the original's do.
absl::Status VerifyNothingLost(const Graph& original, const Graph& edited);

}  // namespace thimble::swapping
