#include "passes/memory/swap/levels.h"

#include <algorithm>

#include "absl/base/no_destructor.h"
#include "absl/functional/function_ref.h"

namespace thimble {
namespace {

OpSet ProducersOf(const Graph& graph, const Node& node) {
  OpSet producers;
  for (const auto* edges : {&node.inputs, &node.after}) {
    for (const ValueId x : *edges) producers.insert(graph.value(x).producer);
  }
  producers.erase(kNoNode);
  return producers;
}

// For each node, whether it depends on one that `is_source`, directly or not.
std::vector<bool> Downstream(const Graph& graph, absl::FunctionRef<bool(NodeId)> is_source) {
  std::vector<bool> reached(graph.nodes().size());
  for (size_t i = 0; i < reached.size(); ++i) {
    reached[i] = std::ranges::any_of(ProducersOf(graph, graph.nodes()[i]), [&](NodeId id) {
      return reached[Index(id)] || is_source(id);
    });
  }
  return reached;
}

bool IsGradient(const Graph& graph, NodeId id) { return graph.node(id).role == Role::kGradient; }

std::vector<bool> AfterGradients(const Graph& graph) {
  return Downstream(graph, [&](NodeId id) { return IsGradient(graph, id); });
}

}  // namespace

OpSet EarliestOps(const Graph& graph, const OpSet& ops) {
  const std::vector<bool> later = Downstream(graph, [&](NodeId id) { return ops.contains(id); });
  OpSet earliest = ops;
  std::erase_if(earliest, [&](NodeId id) { return later[Index(id)]; });
  return earliest;
}

OpSet DefaultSeeds(const Graph& graph) {
  std::set<ValueId> inputs;
  for (const Port& input : graph.inputs()) inputs.insert(input.value);
  for (const StateLink& link : graph.state) inputs.erase(graph.inputs()[link.input].value);
  OpSet consumers;
  for (const Node& node : graph.nodes()) {
    if (std::ranges::any_of(node.inputs, [&](ValueId x) { return inputs.contains(x); })) {
      consumers.insert(graph.value(node.output()).producer);
    }
  }
  return EarliestOps(graph, consumers);
}

Dependencies FindDependencies(const Graph& graph, const OpSet& seeds) {
  std::vector<ValueId> ends;
  for (const Node& node : graph.nodes()) {
    if (node.role == Role::kGradient) ends.push_back(node.output());
  }
  if (ends.empty()) {
    for (const Port& output : graph.outputs) ends.push_back(output.value);
  }
  const std::vector<bool> reached =
      Downstream(graph, [&](NodeId id) { return seeds.contains(id); });
  Dependencies dependencies;
  for (const NodeId id : Ancestors(graph, ends)) {
    if (seeds.contains(id)) {
      dependencies[id] = {};
    } else if (reached[Index(id)]) {
      dependencies[id] = ProducersOf(graph, graph.node(id));
    }
  }
  return dependencies;
}

LevelSets SortIntoLevels(const Dependencies& dependencies) {
  absl::flat_hash_map<NodeId, size_t> level_of;
  for (const auto& [op, before] : dependencies) {
    size_t level = 0;
    for (const NodeId earlier : before) level = std::max(level, level_of[earlier] + 1);
    level_of[op] = level;
  }
  LevelSets levels;
  for (const auto& [op, level] : level_of) {
    if (level >= levels.size()) levels.resize(level + 1);
    levels[level].insert(op);
  }
  return levels;
}

void CleanBackward(const Graph& graph, LevelSets& levels) {
  const std::vector<bool> is_late = AfterGradients(graph);
  const auto is_forward = [&](NodeId id) {
    return graph.node(id).role == Role::kForward && !is_late[Index(id)];
  };
  for (OpSet& ops : levels) {
    if (std::ranges::none_of(ops, is_forward)) continue;
    std::erase_if(ops, [&](NodeId id) { return IsGradient(graph, id); });
  }
}

void CleanUpdates(const Graph& graph, LevelSets& levels) {
  const std::vector<bool> is_late = AfterGradients(graph);
  for (OpSet& ops : levels) {
    std::erase_if(ops, [&](NodeId id) { return is_late[Index(id)] && !IsGradient(graph, id); });
  }
}

void Reindex(LevelSets& levels) {
  std::erase_if(levels, [](const OpSet& ops) { return ops.empty(); });
}

Levels::Levels(const Graph& graph, const OpSet& seeds) {
  const LevelSets sorted = SortIntoLevels(FindDependencies(graph, seeds));
  levels_ = sorted;
  CleanBackward(graph, levels_);
  CleanUpdates(graph, levels_);
  int place = 0;
  for (size_t i = 0; i < sorted.size(); ++i) {
    for (const NodeId id : sorted[i]) places_[id] = place;
    if (!levels_[i].empty()) ++place;
  }
  Reindex(levels_);
  const auto first = std::ranges::find_if(levels_, [&](const OpSet& ops) {
    return std::ranges::any_of(ops, [&](NodeId id) { return IsGradient(graph, id); });
  });
  if (first != levels_.end()) first_gradient_level_ = static_cast<int>(first - levels_.begin());
}

const OpSet& Levels::OpsAt(int level) const {
  static const absl::NoDestructor<OpSet> none;
  return level >= 0 && level < size() ? levels_[level] : *none;
}

int Levels::LevelOf(NodeId op) const {
  const int place = PlaceOf(op);
  return OpsAt(place).contains(op) ? place : -1;
}

int Levels::PlaceOf(NodeId op) const {
  const auto found = places_.find(op);
  return found != places_.end() ? found->second : -1;
}

}  // namespace thimble
