#include "passes/train/testing.h"

#include <algorithm>
#include <utility>

#include "absl/log/check.h"
#include "ir/eval/evaluator.h"
#include "ir/status.h"
#include "passes/train/random_model.h"

namespace thimble {

absl::StatusOr<TrainingStep> StepOf(std::string_view text, const StepSpec& spec) {
  return BuildTrainingStep({Parse(text)}, spec, FakeTarget());
}

StepRunner::StepRunner(TrainingStep step, uint64_t seed)
    : inputs_(FirstInputs(step, seed)), graph_(std::move(step.graph)) {}

Tensor& StepRunner::operator[](std::string_view input) {
  const auto found = std::ranges::find(graph_.inputs(), input, &Port::name);
  CHECK(found != graph_.inputs().end()) << input;
  return inputs_[found - graph_.inputs().begin()];
}

Tensor& StepRunner::Parameter(std::string_view weight) {
  return (*this)[absl::StrCat(kParameterPrefix, weight)];
}

absl::StatusOr<double> StepRunner::Run() {
  ASSIGN_OR_RETURN(const std::vector<Tensor> outputs, Evaluate(graph_, inputs_));
  for (const auto& [input, output] : graph_.state) inputs_[input] = outputs[output];
  return outputs[0].GetAsDouble(0);
}

std::string OpsOf(const Graph& graph, Role role) {
  std::string ops;
  for (const Node& node : graph.nodes()) {
    if (node.role != role || IsView(node.op) || graph.value(node.output()).is_constant) continue;
    absl::StrAppend(&ops, ops.empty() ? "" : " ", Name(node.op));
  }
  return ops;
}

}  // namespace thimble
