#include "passes/memory/swap/triggers.h"

#include <algorithm>
#include <ranges>

namespace thimble::swapping {

bool IsStep(const Graph& graph, NodeId id) {
  const Node& node = graph.node(id);
  return !IsView(node.op) && !graph.value(node.output()).is_constant;
}

std::vector<NodeId> LiveNodes(const Graph& graph) {
  std::vector<ValueId> outputs;
  outputs.reserve(graph.outputs.size());
  for (const Port& output : graph.outputs) outputs.push_back(output.value);
  return Ancestors(graph, outputs);
}

Graph WithLateStepsPinned(Graph graph) {
  std::vector<bool> follows_gradient(graph.value_count());
  ValueId last_gradient = kNoValue;
  for (const NodeId id : LiveNodes(graph)) {
    Node& node = graph.node(id);
    const bool follows =
        std::ranges::any_of(node.inputs, [&](ValueId x) { return follows_gradient[Index(x)]; });
    const bool is_gradient = node.role == Role::kGradient && IsStep(graph, id);
    follows_gradient[Index(node.output())] = follows || is_gradient;
    if (!is_gradient) continue;
    if (!follows && last_gradient != kNoValue) node.after.push_back(last_gradient);
    last_gradient = node.output();
  }
  return graph;
}

Triggers::Triggers(const Graph& graph, const Levels& levels, const SwapOptions& options)
    : graph_(graph),
      levels_(levels),
      options_(options),
      readers_(graph.nodes().size()),
      is_live_step_(graph.nodes().size()) {
  for (const NodeId id : LiveNodes(graph)) {
    is_live_step_[Index(id)] = IsStep(graph, id);
    for (const ValueId x : graph.node(id).inputs) {
      const NodeId producer = graph.value(x).producer;
      if (producer != kNoNode) readers_[Index(producer)].push_back(id);
    }
  }
}

std::vector<NodeId> Triggers::Consumers(NodeId producer) const {
  OpSet consumers;
  for (std::vector<NodeId> pending = {producer}; !pending.empty();) {
    const NodeId id = pending.back();
    pending.pop_back();
    for (const NodeId reader : readers_[Index(id)]) {
      if (IsView(graph_.node(reader).op)) {
        pending.push_back(reader);
      } else {
        consumers.insert(reader);
      }
    }
  }
  return {consumers.begin(), consumers.end()};
}

bool Triggers::CanTrigger(NodeId id, NodeId producer, NodeId consumer) const {
  const int level = levels_.LevelOf(id);
  const int ahead = levels_.PlaceOf(consumer) - level;
  return producer < id && id < consumer && is_live_step_[Index(id)] &&
         level > levels_.PlaceOf(producer) && ahead >= options_.min_ahead &&
         ahead <= options_.max_ahead;
}

NodeId Triggers::ByDirectOrder(NodeId producer, NodeId consumer) const {
  const int place = levels_.PlaceOf(consumer);
  for (int ahead = options_.min_ahead;
       ahead <= options_.max_ahead && ahead < place - levels_.PlaceOf(producer); ++ahead) {
    for (const NodeId id : levels_.OpsAt(place - ahead) | std::views::reverse) {
      if (CanTrigger(id, producer, consumer)) return id;
    }
  }
  return kNoNode;
}

NodeId Triggers::ByChainRule(NodeId producer, NodeId consumer) const {
  if (graph_.node(consumer).role != Role::kGradient) return kNoNode;
  std::vector<NodeId> walk = {producer};
  std::vector<bool> seen(readers_.size());
  for (size_t i = 0; i < walk.size(); ++i) {
    for (const NodeId id : readers_[Index(walk[i])]) {
      if (seen[Index(id)]) continue;
      seen[Index(id)] = true;
      const Node& node = graph_.node(id);
      if (node.role == Role::kGradient && CanTrigger(id, producer, consumer)) return id;
      if (node.role == Role::kForward || IsView(node.op)) walk.push_back(id);
    }
  }
  return kNoNode;
}

NodeId Triggers::BySteps(NodeId producer, NodeId consumer) const {
  int ahead = 0;
  for (size_t i = Index(consumer) - 1; i > Index(producer); --i) {
    if (is_live_step_[i] && ++ahead == options_.min_ahead) return static_cast<NodeId>(i);
  }
  return kNoNode;
}

NodeId Triggers::Find(NodeId producer, NodeId consumer) const {
  NodeId trigger = kNoNode;
  if (options_.trigger == SwapOptions::Trigger::kChainRule)
    trigger = ByChainRule(producer, consumer);
  if (trigger == kNoNode) trigger = ByDirectOrder(producer, consumer);
  return trigger != kNoNode ? trigger : BySteps(producer, consumer);
}

}  // namespace thimble::swapping
