// Finds the op after which a swap-in starts.
#pragma once

#include <vector>

#include "ir/graph.h"
#include "passes/memory/swap/levels.h"
#include "passes/memory/swap/swap.h"

namespace thimble::swapping {

// Whether a plan does any work for the node. Views and constants cost nothing, and hold no memory.
bool IsStep(const Graph& graph, NodeId id);

// The nodes that the outputs depend on, in order.
std::vector<NodeId> LiveNodes(const Graph& graph);

// A gradient step that depends on no other, such as a recomputation, would get a level of the
// forward pass, however late it stands. In this copy, for levels, it waits for the gradient step
// before it.
Graph WithLateStepsPinned(Graph graph);

// A trigger is a live step that stands between the producer and the consumer in the graph's order,
// so its control edge can close no cycle. Each search gives kNoNode if it finds none.
class Triggers {
 public:
  // The arguments must outlive it.
  Triggers(const Graph& graph, const Levels& levels, const SwapOptions& options);

  // The last op of the nearest level within the bounds that has one.
  NodeId ByDirectOrder(NodeId producer, NodeId consumer) const;
  // The first gradient op within the bounds that a breadth-first walk over forward ops meets.
  NodeId ByChainRule(NodeId producer, NodeId consumer) const;
  // The step that stands the lower bound's number of steps before the consumer.
  NodeId BySteps(NodeId producer, NodeId consumer) const;

  // The options' choice, and then whichever of the others finds one. Levels say little about an op
  // that could run early and is ordered late.
  NodeId Find(NodeId producer, NodeId consumer) const;

  // The steps that read the node's result, directly or through views, in order.
  std::vector<NodeId> Consumers(NodeId producer) const;

 private:
  bool CanTrigger(NodeId id, NodeId producer, NodeId consumer) const;

  const Graph& graph_;
  const Levels& levels_;
  const SwapOptions& options_;
  std::vector<std::vector<NodeId>> readers_;  // Only live ones.
  std::vector<bool> is_live_step_;
};

}  // namespace thimble::swapping
