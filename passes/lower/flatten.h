// Spreads the bodies of branches and loops out into one graph.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "ir/plan.h"

namespace thimble {

// What a plan does between two nodes of a flat graph.
struct Action {
  size_t position = 0;  // The number of nodes before it.
  // Without operands. A control step reads the source, if any, and keeps the targets alive through
  // its block. A copy takes each source to its target, all at once.
  Step step;
  std::vector<ValueId> sources;
  std::vector<ValueId> targets;
  // If set, a copy fills just this position of each target's first axis.
  std::optional<Dim> row;
};

// Its only control op is `result`, which stands for a *variable*: memory that actions write. Equal
// recipes are merged, so that bodies share their weights.
struct FlatGraph {
  Graph graph;
  Signature signature;
  std::vector<Action> actions;
  // The elements that a variable must have room for, where they are more than its type has.
  std::map<ValueId, Dim> rooms;
};

// Requires a graph that Verify accepts.
absl::StatusOr<FlatGraph> Flatten(const Graph& graph);

}  // namespace thimble
