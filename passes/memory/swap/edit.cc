#include "passes/memory/swap/edit.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "ir/rules/verify.h"
#include "ir/status.h"
#include "passes/memory/swap/triggers.h"

namespace thimble::swapping {
namespace {

// The step, if any, in whose result `x` lies.
NodeId Owner(const Graph& graph, ValueId x) {
  while (graph.producer(x) != nullptr && IsView(graph.producer(x)->op)) {
    x = graph.producer(x)->inputs[0];
  }
  return graph.value(x).producer;
}

std::vector<SwapIn> ChooseSwapIns(const Graph& graph, const Levels& levels,
                                  const Triggers& triggers, NodeId producer,
                                  const SwapOptions& options) {
  std::vector<SwapIn> ins;
  for (const NodeId consumer : triggers.Consumers(producer)) {
    const Role role = graph.node(consumer).role;
    const int place = levels.PlaceOf(consumer);
    if (role == Role::kForward &&
        !(options.branches && place - levels.PlaceOf(producer) > *options.branches)) {
      continue;
    }
    if (!ins.empty() && options.share_within && place >= 0 &&
        place - levels.PlaceOf(ins.back().consumers[0]) <= *options.share_within) {
      ins.back().consumers.push_back(consumer);
    } else if (const NodeId trigger = triggers.Find(producer, consumer); trigger != kNoNode) {
      // A second copy would arrive while the first is still there.
      if (ins.empty() || ins.back().consumers.back() <= trigger) ins.push_back({trigger});
      ins.back().consumers.push_back(consumer);
    }
  }
  return ins;
}

// Builds the edited graph, in the original's order.
class Edit {
 public:
  Edit(const Graph& graph, const std::vector<Swap>& swaps)
      : source_(graph), graph_(graph), swaps_(swaps) {}

  absl::StatusOr<Graph> Run() && {
    // New nodes are appended to a copy, whose order is then put right.
    std::multimap<NodeId, NodeId> following;  // By the original node that each goes after.
    for (const Swap& swap : swaps_) {
      const Node& producer = source_.node(swap.producer);
      ASSIGN_OR_RETURN(const ValueId out, graph_.AddNode({.op = Op::kSwapOut,
                                                          .inputs = {producer.output()},
                                                          .origins = producer.origins,
                                                          .role = producer.role}));
      following.emplace(swap.producer, graph_.value(out).producer);
      for (const SwapIn& in : swap.ins) {
        const size_t first = graph_.nodes().size();
        RETURN_IF_ERROR(AddSwapIn(swap.producer, out, in));
        for (size_t i = first; i < graph_.nodes().size(); ++i) {
          following.emplace(in.trigger, static_cast<NodeId>(i));
        }
      }
    }
    std::vector<bool> is_live(graph_.nodes().size());
    for (const NodeId id : LiveNodes(graph_)) is_live[Index(id)] = true;
    std::vector<NodeId> order;
    for (size_t i = 0; i < source_.nodes().size(); ++i) {
      order.push_back(static_cast<NodeId>(i));
      for (auto [at, end] = following.equal_range(order.back()); at != end; ++at) {
        order.push_back(at->second);
      }
    }
    std::erase_if(order, [&](NodeId id) { return !is_live[Index(id)]; });
    return Reorder(graph_, order);
  }

 private:
  absl::Status AddSwapIn(NodeId producer, ValueId out, const SwapIn& in) {
    ASSIGN_OR_RETURN(const ValueId back,
                     graph_.AddNode({.op = Op::kSwapIn,
                                     .inputs = {out},
                                     .origins = source_.node(producer).origins,
                                     .after = {source_.node(in.trigger).output()},
                                     .role = source_.node(in.consumers[0]).role}));
    std::map<ValueId, ValueId> copies = {{source_.node(producer).output(), back}};
    for (const NodeId id : in.consumers) {
      const Node& consumer = source_.node(id);
      for (size_t i = 0; i < consumer.inputs.size(); ++i) {
        if (Owner(source_, consumer.inputs[i]) != producer) continue;
        ASSIGN_OR_RETURN(graph_.node(id).inputs[i], CopyViews(consumer.inputs[i], copies));
        // The views' own copies stand too early to wait for what they did.
        for (ValueId x = consumer.inputs[i]; source_.value(x).producer != producer;) {
          const Node& view = *source_.producer(x);
          std::ranges::copy(view.after, std::back_inserter(graph_.node(id).after));
          x = view.inputs[0];
        }
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<ValueId> CopyViews(ValueId x, std::map<ValueId, ValueId>& copies) {
    std::vector<const Node*> views;
    for (ValueId at = x; !copies.contains(at); at = views.back()->inputs[0]) {
      views.push_back(source_.producer(at));
    }
    for (const Node* view : views | std::views::reverse) {
      Node copy = *view;
      copy.inputs = {copies.at(view->inputs[0])};
      copy.after.clear();
      ASSIGN_OR_RETURN(copies[view->output()], graph_.AddNode(std::move(copy)));
    }
    return copies.at(x);
  }

  const Graph& source_;
  Graph graph_;
  const std::vector<Swap>& swaps_;
};

}  // namespace

std::vector<Swap> ChooseSwaps(const Graph& graph, const Levels& levels, const OpSet& seeds,
                              const OpSet& producers, const SwapOptions& options) {
  const Dependencies on_paths = FindDependencies(graph, seeds);
  const Triggers triggers(graph, levels, options);
  OpSet outputs;  // They stay in memory to the end.
  for (const Port& output : graph.outputs) outputs.insert(Owner(graph, output.value));

  std::vector<Swap> swaps;
  for (int level = 0; level < levels.size(); ++level) {
    for (const NodeId id : levels.OpsAt(level)) {
      if (std::ssize(swaps) == options.tensors) return swaps;
      if (graph.node(id).role != Role::kForward || !IsStep(graph, id) || !on_paths.contains(id) ||
          !producers.contains(id) || outputs.contains(id)) {
        continue;
      }
      std::vector<SwapIn> ins = ChooseSwapIns(graph, levels, triggers, id, options);
      if (!ins.empty()) swaps.push_back({id, std::move(ins)});
    }
  }
  return swaps;
}

absl::StatusOr<Graph> ApplySwaps(const Graph& graph, const std::vector<Swap>& swaps) {
  return Edit(graph, swaps).Run();
}

absl::Status VerifyNothingLost(const Graph& original, const Graph& edited) {
  RETURN_IF_ERROR(Verify(edited));
  const auto steps = [](const Graph& graph) {
    std::vector<std::pair<Op, TensorType>> found;
    for (const NodeId id : LiveNodes(graph)) {
      const Node& node = graph.node(id);
      if (!IsStep(graph, id) || node.op == Op::kSwapOut || node.op == Op::kSwapIn) continue;
      found.emplace_back(node.op, graph.type(node.output()));
    }
    return found;
  };
  if (edited.outputs.size() == original.outputs.size() && steps(edited) == steps(original)) {
    return absl::OkStatus();
  }
  return absl::InternalError("the graph has lost or gained ops other than swaps");
}

}  // namespace thimble::swapping
