#include "passes/train/parameters.h"

#include <fnmatch.h>

#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>

#include "ir/builder.h"
#include "ir/eval/evaluator.h"
#include "ir/status.h"
#include "passes/match.h"
#include "passes/train/gradients.h"
#include "passes/train/rules.h"

namespace thimble {
namespace {

const Constant* WeightOf(const Node& node) {
  if (node.op != Op::kConstant) return nullptr;
  const Constant& constant = node.attributes.GetConstant("value");
  return constant.is_literal() ? nullptr : &constant;
}

// A name matches itself, even if it holds brackets.
bool Matches(const std::string& pattern, const std::string& name) {
  return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

bool MatchesAny(const std::vector<std::string>& patterns, const std::string& name) {
  return std::ranges::any_of(patterns, [&](const std::string& p) { return Matches(p, name); });
}

absl::Status CheckPattern(const std::string& pattern,
                          const std::map<std::string, Constant>& weights) {
  std::string examples;
  int count = 0;
  for (const auto& [name, weight] : weights) {
    if (Matches(pattern, name)) return absl::OkStatus();
    if (++count <= 3) absl::StrAppend(&examples, count > 1 ? ", '" : ", such as '", name, "'");
  }
  return Invalid("the pattern '", pattern, "' matches none of the ", count, " weights", examples);
}

bool Rounds(const Node* node) {
  const std::optional<ScalarOp> op = node != nullptr ? ScalarOpOf(*node) : std::nullopt;
  return op && IsStepFunction(*op);
}

// How a value bears on the loss.
struct Path {
  bool has_gradient = false;
  const Node* obstacle = nullptr;  // On a way that has none; one that rounds, if any does.

  void Merge(const Path& other) {
    has_gradient = has_gradient || other.has_gradient;
    if (obstacle == nullptr || Rounds(other.obstacle)) obstacle = other.obstacle;
  }
};

std::map<std::string, Path> PathsOfWeights(const Graph& graph) {
  std::map<std::string, Path> of_weights;
  std::vector<Path> paths(graph.value_count());
  paths[Index(graph.outputs[0].value)].has_gradient = true;
  const std::vector<NodeId> order = Ancestors(graph, {graph.outputs[0].value});
  for (const NodeId id : order | std::views::reverse) {
    const Node& node = graph.node(id);
    const Path path = paths[Index(node.output())];
    if (const Constant* weight = WeightOf(node)) of_weights[weight->name()].Merge(path);
    for (const ValueId x : node.inputs) {
      if (PassesGradient(graph, node, x)) {
        paths[Index(x)].Merge(path);
      } else {
        paths[Index(x)].Merge({.obstacle = Rounds(path.obstacle) ? path.obstacle : &node});
      }
    }
  }
  return of_weights;
}

absl::Status CutOff(const Node& obstacle, const std::string& weight) {
  const std::optional<ScalarOp> op = ScalarOpOf(obstacle);
  return WithContext(
      Unsupported(op ? Name(*op) : Name(obstacle.op), " has no gradient, so the weight '", weight,
                  "' before it cannot be trained; freeze the weights before it"),
      Describe(obstacle.origins));
}

}  // namespace

std::map<std::string, Constant> NamedWeights(const Graph& graph) {
  std::map<std::string, Constant> weights;
  for (const Node& node : graph.nodes()) {
    if (const Constant* weight = WeightOf(node)) weights.emplace(weight->name(), *weight);
  }
  return weights;
}

absl::StatusOr<std::vector<std::string>> ChooseParameters(
    const TrainableModel& model, const std::map<std::string, Constant>& weights,
    const std::vector<std::string>& only, const std::vector<std::string>& frozen) {
  for (const auto* patterns : {&only, &frozen}) {
    for (const std::string& pattern : *patterns) RETURN_IF_ERROR(CheckPattern(pattern, weights));
  }
  std::vector<std::string> chosen;
  absl::Status why_none =
      Invalid("nothing would be trained: the loss depends on no float weight",
              only.empty() && frozen.empty() ? "" : " that the patterns select",
              model.statistics.empty() ? "" : ", other than batch norm statistics");
  for (const auto& [name, path] : PathsOfWeights(model.graph)) {
    const Constant& weight = weights.at(name);
    if (!IsFloat(weight.dtype()) || model.statistics.contains(name) ||
        model.graph.weights_read.contains(name) || MatchesAny(frozen, name) ||
        (!only.empty() && !MatchesAny(only, name))) {
      continue;
    }
    if (path.has_gradient) {
      chosen.push_back(name);
    } else if (path.obstacle != nullptr) {
      // Thresholds, scales and tables of indices are fixed by design. A layer that is rounded would
      // stay as it is without anyone noticing.
      why_none = CutOff(*path.obstacle, name);
      if (Rounds(path.obstacle) && ElementCount(weight.shape()) > 1) return why_none;
    }
  }
  if (chosen.empty()) return why_none;
  return chosen;
}

Graph WithWeightsAsInputs(const Graph& graph, const std::map<std::string, std::string>& inputs) {
  Graph result;
  result.requirements = graph.requirements;
  result.weights_read = graph.weights_read;
  std::vector<ValueId> mapped(graph.value_count(), kNoValue);
  for (const auto& [name, value] : graph.inputs()) {
    mapped[Index(value)] = result.AddInput(name, graph.type(value));
  }
  std::map<std::string, ValueId> added;
  for (const Node& node : graph.nodes()) {
    const Constant* weight = WeightOf(node);
    const auto input = weight != nullptr ? inputs.find(weight->name()) : inputs.end();
    if (input == inputs.end()) {
      result.CopyNode(graph, node, mapped);
      continue;
    }
    const auto [entry, is_new] = added.try_emplace(weight->name());
    if (is_new) {
      const auto& [dtype, shape] = graph.type(node.output());
      Builder b(result);
      b.SetOrigins({{weight->name(), "Cast"}});
      entry->second = b.Cast(b.Input(input->second, {WideType(dtype), shape}), dtype);
    }
    mapped[Index(node.output())] = entry->second;
  }
  for (const auto& [name, value] : graph.outputs) {
    result.outputs.push_back({name, mapped[Index(value)]});
  }
  return result;
}

absl::StatusOr<Constant> InitialValue(const Constant& weight) {
  const DType wide = WideType(weight.dtype());
  if (wide == weight.dtype()) return weight;
  ASSIGN_OR_RETURN(const Tensor narrow, weight.Load());
  ASSIGN_OR_RETURN(
      Tensor value,
      EvaluateOp(Op::kMap, {{"program", ScalarProgram::Of(ScalarOp::kCast, wide)}}, {narrow}));
  return Constant::Weight(weight.name(), std::move(value));
}

}  // namespace thimble
