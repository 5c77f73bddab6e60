#include "tools/api/debug/watcher.h"

#include <utility>

#include "backends/dump/live_tensor.h"
#include "ir/eval/evaluator.h"
#include "ir/status.h"
#include "tools/api/debug/judge.h"

namespace thimble {
namespace {

// What such a step writes is not there when it ends. The tensors that follow from it test it.
bool IsPassedOver(const Step& step) {
  return step.is_transfer_or_wait() || step.kernel == kAllReduceKernel || IsControl(step);
}

}  // namespace

Watcher::Watcher(const Plan& plan, std::vector<StepRule> rules, const Tolerance& tolerance)
    : plan_(plan),
      rules_(std::move(rules)),
      tolerance_(tolerance),
      homes_(HomeBuffers(plan)),
      trips_(plan.steps.size()) {
  int depth = 0;
  for (const Step& step : plan.steps) {
    if (step.kernel == kIfKernel || step.kernel == kWhileKernel) ++depth;
    if (step.kernel == kEndKernel) --depth;
    is_in_block_.push_back(depth > 0);
  }
}

absl::Status Watcher::BeforeStep(const LiveRun& run, size_t index) {
  const Step& step = plan_.steps[index];
  operands_.clear();
  if (IsPassedOver(step) || step.kernel == kGatherRowsKernel) return absl::OkStatus();
  for (const View& view : step.inputs) {
    const PlanWeight* weight = WeightAt(plan_, homes_[view.buffer]);
    absl::StatusOr<Tensor> operand = ReadOperand(run, view);
    // Some packings cannot be undone. A plan with a budget has dropped its recipes.
    if (absl::IsUnimplemented(operand.status()) && weight != nullptr && !plan_.budget) {
      operand = EvaluateConstant(plan_.recipes, weight->value);
    }
    ASSIGN_OR_RETURN(operands_.emplace_back(), std::move(operand));
    if (weight == nullptr) {
      RETURN_IF_ERROR(Note(index, ComparedTensor::Kind::kInput, view, operands_.back()));
    }
  }
  return absl::OkStatus();
}

absl::Status Watcher::AfterStep(const LiveRun& run, size_t index) {
  const Step& step = plan_.steps[index];
  if (IsPassedOver(step)) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Tensor result, ReadOperand(run, step.outputs[0]));
  if (rules_[index].op || step.kernel == kCopyKernel) {
    ComparedTensor row = RowFor(index, ComparedTensor::Kind::kOutput, result);
    row.repeat = trips_[index]++;
    // The report speaks of the tensor as ONNX has it.
    const std::vector<TensorName>& names = step.outputs[0].names;
    const TensorName name = names.empty() ? TensorName() : names.front();
    ASSIGN_OR_RETURN(Problem problem, StepAsProblem(index, *run.dims));
    ValueId& output = problem.graph.outputs[0].value;
    if (!name.perm.empty()) {
      ASSIGN_OR_RETURN(output,
                       problem.graph.AddNode({Op::kTranspose, {output}, {{"perm", name.perm}}}));
    }
    ASSIGN_OR_RETURN(const Tensor actual, Transposed(result, name.perm));
    row.name = name.name;
    row.type = actual.type();
    ASSIGN_OR_RETURN(row.difference, Judge(problem, actual, tolerance_));

    if (!row.difference.agrees && !first_fault_) {
      first_fault_ = FaultyStep{row, std::move(problem), sightings_.size()};
    }
    ComparedTensor& kept = steps_.try_emplace(index, row).first->second;
    if (kept.difference.agrees &&
        (!row.difference.agrees || row.difference.relative > kept.difference.relative)) {
      kept = std::move(row);
    }
  }
  return Note(index, ComparedTensor::Kind::kOutput, step.outputs[0], result);
}

std::vector<ComparedTensor> Watcher::steps() const {
  std::vector<ComparedTensor> rows;
  rows.reserve(steps_.size());
  for (const auto& [index, row] : steps_) rows.push_back(row);
  return rows;
}

ComparedTensor Watcher::RowFor(size_t index, ComparedTensor::Kind kind,
                               const Tensor& tensor) const {
  const Step& step = plan_.steps[index];
  return {.kind = kind, .type = tensor.type(), .kernel = step.kernel, .nodes = step.origins};
}

absl::Status Watcher::Note(size_t index, ComparedTensor::Kind kind, const View& view,
                           const Tensor& tensor) {
  if (is_in_block_[index]) return absl::OkStatus();
  for (const auto& [name, perm] : view.names) {
    if (named_.contains(name)) continue;
    ASSIGN_OR_RETURN(const Tensor value, Transposed(tensor, perm));
    named_.emplace(name, value);
    sightings_.push_back({RowFor(index, kind, value), value});
    sightings_.back().row.name = name;
  }
  return absl::OkStatus();
}

absl::StatusOr<Problem> Watcher::StepAsProblem(size_t index, const DimValues& dims) const {
  const Step& step = plan_.steps[index];
  Problem problem;
  Graph& graph = problem.graph;
  std::vector<ValueId> operands;
  for (size_t i = 0; i < operands_.size(); ++i) {
    const Tensor& tensor = operands_[i];
    const std::string name = absl::StrCat("operand", i);
    if (WeightAt(plan_, homes_[step.inputs[i].buffer]) != nullptr) {
      ASSIGN_OR_RETURN(
          operands.emplace_back(),
          graph.AddNode({Op::kConstant, {}, {{"value", Constant::Weight(name, tensor)}}}));
    } else {
      operands.push_back(graph.AddInput(name, tensor.type()));
      problem.inputs.push_back(tensor);
    }
  }
  ValueId result = kNoValue;
  if (const std::optional<Op> op = rules_[index].op) {
    ASSIGN_OR_RETURN(
        result, graph.AddNode({*op, operands, step.attributes.Substitute(dims), step.origins}));
  } else {
    result = operands.front();
  }
  graph.outputs.push_back({"result", result});
  return problem;
}

}  // namespace thimble
