// Orders the ops of a training graph by topological level.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ir/graph.h"

namespace thimble {

using OpSet = std::set<NodeId>;
// For each op, those that must come before it.
using Dependencies = std::map<NodeId, OpSet>;
// The ops of each level.
using LevelSets = std::vector<OpSet>;

// Those of `ops` that depend on no other of them.
OpSet EarliestOps(const Graph& graph, const OpSet& ops);

// The earliest consumers of the graph's inputs. State does not count as an input, since every layer
// reads its parameters.
OpSet DefaultSeeds(const Graph& graph);

// Each op on a path from a seed to a gradient op maps to the producers of its inputs and of its
// control inputs, and a seed to nothing. In a graph with no gradient op, paths end at the outputs.
Dependencies FindDependencies(const Graph& graph, const OpSet& seeds);

// Level 0 depends on nothing, and level n only on earlier ones. An op that is depended on and has
// no entry stands in level 0. An op depends only on ops with a lower id, as in any graph.
LevelSets SortIntoLevels(const Dependencies& dependencies);

// A level that mixes forward and gradient ops loses its gradient ops. Updates are not forward ops.
void CleanBackward(const Graph& graph, LevelSets& levels);

// The ops that are downstream of a gradient op, and are none themselves, leave every level.
void CleanUpdates(const Graph& graph, LevelSets& levels);

// Removes the empty levels.
void Reindex(LevelSets& levels);

// All of those steps in turn, and the questions that the result answers.
class Levels {
 public:
  Levels(const Graph& graph, const OpSet& seeds);

  int size() const { return static_cast<int>(levels_.size()); }
  // None for a level that does not exist.
  const OpSet& OpsAt(int level) const;
  // -1 if it stands in none.
  int LevelOf(NodeId op) const;
  // The same, but for an op that cleaning removed, the level that stands where its own did.
  int PlaceOf(NodeId op) const;
  // -1 if none holds a gradient op.
  int first_gradient_level() const { return first_gradient_level_; }

 private:
  LevelSets levels_;
  absl::flat_hash_map<NodeId, int> places_;
  int first_gradient_level_ = -1;
};

}  // namespace thimble
