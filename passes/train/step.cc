#include "passes/train/step.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/strings/str_join.h"
#include "ir/builder.h"
#include "ir/rules/verify.h"
#include "ir/status.h"
#include "passes/pipeline.h"
#include "passes/train/backward.h"
#include "passes/train/buckets.h"
#include "passes/train/fuse_reductions.h"
#include "passes/train/gradients.h"
#include "passes/train/loss.h"
#include "passes/train/optimizer.h"
#include "passes/train/parameters.h"
#include "passes/train/pool_first.h"
#include "passes/train/recompute.h"
#include "passes/train/schedule_step.h"

namespace thimble {
namespace {

// The input must exist. Passes renumber values, and keep names.
ValueId InputNamed(const Graph& graph, std::string_view name) {
  return std::ranges::find(graph.inputs(), name, &Port::name)->value;
}

// Leaves as outputs the one that is scored, and then the next values of the statistics.
absl::Status KeepScoredOutput(TrainableModel& model, const LossSpec& loss) {
  Graph& graph = model.graph;
  for (const Port& input : graph.inputs()) {
    if (input.name.starts_with("thimble/") && input.name != kRandomKeyInput) {
      return Invalid("the input '", input.name, "' has a name that training reserves");
    }
  }
  const auto end = graph.outputs.end() - std::ssize(model.updated_statistics);
  const auto found = loss.output.empty()
                         ? graph.outputs.begin()
                         : std::ranges::find(graph.outputs.begin(), end, loss.output, &Port::name);
  if (found == end) {
    const auto name = [](std::string* text, const Port& port) { *text += port.name; };
    return Invalid("the model has no output '", loss.output, "'; its outputs are ",
                   absl::StrJoin(graph.outputs.begin(), end, ", ", name));
  }
  const Port scored = std::move(*found);
  graph.outputs.insert(graph.outputs.erase(graph.outputs.begin(), end), scored);
  return CheckScoredOutput({scored.name, graph.type(scored.value)}, loss);
}

// The passes before legalisation: they find the composites that have direct rules and settle the
// layout, which the gradients then mirror. Parameters are inputs by now, so none is folded.
absl::Status OptimizeForward(Graph& graph, const Target& target) {
  std::vector<std::string> passes = DefaultPipeline();
  passes.erase(std::ranges::find(passes, "legalize"), passes.end());
  RETURN_IF_ERROR(RunPasses(graph, target, passes));
  return PoolBeforeRelu(graph).status();
}

// Gives the update role to the nodes that only the statistics need.
void MarkStatisticUpdates(Graph& graph) {
  for (size_t i = 0; i < graph.nodes().size(); ++i) {
    Node& node = graph.node(static_cast<NodeId>(i));
    if (!graph.value(node.output()).is_constant) node.role = Role::kUpdate;
  }
  for (const NodeId id : Ancestors(graph, {graph.outputs[0].value})) {
    graph.node(id).role = Role::kForward;
  }
}

// Makes the loss output 0 in the place of the scored one, and appends the gradients as outputs.
absl::Status AddBackward(Graph& graph, const std::vector<std::string>& trained,
                         const LossSpec& spec) {
  const ValueId scored = graph.outputs[0].value;
  ASSIGN_OR_RETURN(const Loss loss, AddLoss(graph, scored, spec));
  std::vector<ValueId> sources;
  sources.reserve(trained.size());
  for (const std::string& name : trained) {
    sources.push_back(InputNamed(graph, absl::StrCat(kParameterPrefix, name)));
  }
  ASSIGN_OR_RETURN(const std::vector<ValueId> gradients,
                   AddGradients(graph, scored, loss.gradient, sources));
  graph.outputs[0] = {std::string(kLossOutput), loss.value};
  for (size_t i = 0; i < trained.size(); ++i) {
    graph.outputs.push_back({absl::StrCat("thimble/gradient/", trained[i]), gradients[i]});
  }
  return absl::OkStatus();
}

// Replaces the outputs that AddBackward left by those of a step.
absl::Status AddStateUpdates(Graph& graph, const std::vector<std::string>& trained,
                             const std::vector<std::string>& statistics, const StepSpec& spec) {
  std::vector<ValueId> forward;
  std::vector<ValueId> gradients;
  for (const Port& output : std::exchange(graph.outputs, {})) {
    (forward.size() <= statistics.size() ? forward : gradients).push_back(output.value);
  }
  Builder b(graph);
  b.SetOrigins({{"thimble/processes", "AllReduce"}}, Role::kUpdate);
  for (ValueId& x : forward) x = b.Cast(x, WideType(b.dtype(x)));
  if (spec.processes > 1) {
    forward = SumOverProcesses(b, forward);
    gradients = SumOverProcesses(b, gradients);
  }
  b.Output(std::string(kLossOutput), forward[0]);
  for (size_t i = 0; i < statistics.size(); ++i) {
    const ValueId state = InputNamed(graph, absl::StrCat(kStatisticPrefix, statistics[i]));
    ValueId next = forward[i + 1];
    if (spec.processes > 1) next = b.Div(next, b.ScalarLike(next, spec.processes));
    LinkState(b, state, next);
  }
  std::vector<Parameter> parameters;
  parameters.reserve(trained.size());
  for (size_t i = 0; i < trained.size(); ++i) {
    parameters.push_back(
        {trained[i], InputNamed(graph, absl::StrCat(kParameterPrefix, trained[i])), gradients[i]});
  }
  AddUpdates(b, parameters, spec.optimizer, spec.accumulates);
  return b.status();
}

}  // namespace

absl::StatusOr<TrainingStep> BuildTrainingStep(TrainableModel model, const StepSpec& spec,
                                               const Target& target) {
  RETURN_IF_ERROR(CheckOptimizer(spec.optimizer));
  const std::map<std::string, Constant> weights = NamedWeights(model.graph);
  RETURN_IF_ERROR(KeepScoredOutput(model, spec.loss));
  RETURN_IF_ERROR(RunPasses(model.graph, target, {"dead-code", "unfuse"}));
  ASSIGN_OR_RETURN(const std::vector<std::string> trained,
                   ChooseParameters(model, weights, spec.only, spec.frozen));

  TrainingStep step;
  std::map<std::string, std::string> inputs;
  for (const std::string& name : trained) inputs[name] = absl::StrCat(kParameterPrefix, name);
  for (const std::string& name : model.updated_statistics) {
    inputs[name] = absl::StrCat(kStatisticPrefix, name);
  }
  for (const auto& [name, input] : inputs) {
    ASSIGN_OR_RETURN(Constant initial, InitialValue(weights.at(name)));
    step.initial.emplace(input, std::move(initial));
  }
  Graph& graph = step.graph = WithWeightsAsInputs(model.graph, inputs);

  RETURN_IF_ERROR(OptimizeForward(graph, target));
  MarkStatisticUpdates(graph);
  RETURN_IF_ERROR(AddBackward(graph, trained, spec.loss));
  RETURN_IF_ERROR(RunPasses(
      graph, target,
      {"dead-code", "simplify", "legalize", "unfuse", "simplify", "fold-constants", "cse"}));
  // Both of these repeat nodes on purpose, so they come after the last merging.
  RETURN_IF_ERROR(AddStateUpdates(graph, trained, model.updated_statistics, spec));
  RecomputeCheapValues(graph);
  // Maps go first, so that an epilogue takes in what its operands are made from, such as a mask.
  RETURN_IF_ERROR(RunPasses(graph, target, {"legalize", "fuse-maps", "fuse-epilogues"}));
  RETURN_IF_ERROR(FuseReductions(graph, target).status());
  ScheduleStep(graph, InputNamed(graph, kLossScaleInput));
  RETURN_IF_ERROR(WithContext(Verify(graph), "the training step"));
  return step;
}

absl::StatusOr<Graph> BuildEvaluation(TrainableModel model, const Signature& step,
                                      const LossSpec& loss, const Target& target) {
  RETURN_IF_ERROR(KeepScoredOutput(model, loss));
  const std::map<std::string, Constant> weights = NamedWeights(model.graph);
  std::map<std::string, std::string> inputs;
  for (const auto& [input, type] : step.inputs) {
    for (const std::string_view prefix : {kParameterPrefix, kStatisticPrefix}) {
      if (!input.starts_with(prefix)) continue;
      const auto weight = weights.find(input.substr(prefix.size()));
      if (weight == weights.end()) continue;
      if (type != TensorType{WideType(weight->second.dtype()), ToShape(weight->second.shape())}) {
        return Invalid("the step's '", input, "' is ", type, ", unlike that weight of the model");
      }
      inputs[weight->first] = input;
    }
  }
  Graph graph = WithWeightsAsInputs(model.graph, inputs);
  ASSIGN_OR_RETURN(const Loss scored, AddLoss(graph, graph.outputs[0].value, loss));
  graph.outputs = {{std::string(kLossOutput), scored.value}};
  if (scored.correct != kNoValue) {
    graph.outputs.push_back({std::string(kCorrectOutput), scored.correct});
  }
  RETURN_IF_ERROR(Optimize(graph, target));
  return graph;
}

}  // namespace thimble
