#include "tools/api/train/step_builder.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "exporter/architecture.h"
#include "exporter/checksum.h"
#include "ir/status.h"
#include "tools/api/model_state.h"
#include "tools/api/train/executable.h"

namespace thimble {
namespace {

constexpr double kAdamWDecay = 0.01;

// An input's shape without its first axis, if the model fixes it.
std::optional<Ints> DeclaredShape(const ModelPort& input) {
  if (!input.type || input.type->shape.empty()) return std::nullopt;
  return ToInts(absl::MakeConstSpan(input.type->shape).subspan(1));
}

absl::Status CheckOptions(const TrainingOptions& options) {
  if (options.max_batch < 1 || options.max_batch > kMaxSymbolValue) {
    return Invalid("the largest batch must be from 1 to ", kMaxSymbolValue, ", but is ",
                   options.max_batch);
  }
  if (options.processes < 1) return Invalid("expected a process, but got ", options.processes);
  const OptimizerOptions& optimizer = options.optimizer;
  for (const auto& [name, value] : {std::pair("momentum", optimizer.momentum),
                                    {"epsilon", optimizer.epsilon},
                                    {"weight decay", optimizer.weight_decay.value_or(0)},
                                    {"norm to clip to", optimizer.clip_norm}}) {
    if (value >= 0 && std::isfinite(value)) continue;
    return Invalid("the ", name, " must be finite and not negative, but is ", value);
  }
  for (const double beta : {optimizer.beta1, optimizer.beta2}) {
    if (!(beta >= 0 && beta < 1)) return Invalid("a beta must be from 0 to below 1, but is ", beta);
  }
  if (optimizer.kind == OptimizerOptions::Kind::kAdamW && optimizer.momentum != 0) {
    return Invalid("momentum is for SGD; AdamW has its betas");
  }
  if (optimizer.nesterov && optimizer.momentum == 0) return Invalid("Nesterov needs a momentum");
  return absl::OkStatus();
}

std::pair<LossSpec::Kind, StepInfo::Loss> ToLoss(LossOptions::Kind kind) {
  if (kind == LossOptions::Kind::kCrossEntropy) {
    return {LossSpec::Kind::kCrossEntropy, StepInfo::Loss::kCrossEntropy};
  }
  if (kind == LossOptions::Kind::kMeanSquaredError) {
    return {LossSpec::Kind::kMeanSquaredError, StepInfo::Loss::kMeanSquaredError};
  }
  return {LossSpec::Kind::kModelOutput, StepInfo::Loss::kModelOutput};
}

StepSpec ToSpec(const TrainingOptions& options, const OnnxTrainingInfo& onnx) {
  const OptimizerOptions& optimizer = options.optimizer;
  const bool is_sgd = optimizer.kind == OptimizerOptions::Kind::kSgd;
  StepSpec spec = {
      .loss = {ToLoss(options.loss.kind).first, options.loss.output, options.loss.ignore_index},
      .optimizer = {.kind = is_sgd ? OptimizerSpec::Kind::kSgd : OptimizerSpec::Kind::kAdamW,
                    .momentum = optimizer.momentum,
                    .nesterov = optimizer.nesterov,
                    .beta1 = optimizer.beta1,
                    .beta2 = optimizer.beta2,
                    .epsilon = optimizer.epsilon,
                    .weight_decay = optimizer.weight_decay.value_or(is_sgd ? 0 : kAdamWDecay),
                    .clip_norm = optimizer.clip_norm},
      .only = options.train_only,
      .frozen = options.freeze,
      .accumulates = options.accumulates,
      .processes = options.processes};
  if (options.head && options.head->freeze_rest) {
    for (const std::string& weight : onnx.head_weights) {
      spec.only.push_back(
          absl::StrReplaceAll(weight, {{"\\", "\\\\"}, {"*", "\\*"}, {"?", "\\?"}, {"[", "\\["}}));
    }
  }
  return spec;
}

// One plan serves every batch size if the model allows it. Otherwise it may still take the largest.
absl::StatusOr<TrainableModel> Import(int64_t max_batch, BuiltStep& built) {
  TrainingSource& source = built.source;
  absl::StatusOr<TrainableModel> varying = ImportOnnxForTraining(source.onnx, source.import);
  if (varying.ok()) return varying;
  source.import.only_batch = max_batch;
  absl::StatusOr<TrainableModel> fixed = ImportOnnxForTraining(source.onnx, source.import);
  if (!fixed.ok()) return varying;
  built.why_fixed = varying.status().message();
  return fixed;
}

absl::StatusOr<int64_t> CountClasses(const Graph& graph, const std::string& name) {
  const auto output =
      name.empty() ? graph.outputs.begin() : std::ranges::find(graph.outputs, name, &Port::name);
  // Building the step says what is wrong with an output that is missing or has no axis.
  if (output == graph.outputs.end() || graph.shape(output->value).empty()) return 0;
  const Shape& shape = graph.shape(output->value);
  if (shape.back().is_static()) return shape.back().value();
  return Invalid("cross-entropy needs the classes on the last axis, but output '", output->name,
                 "' is ", ToString(shape));
}

absl::StatusOr<uint64_t> ChecksumOf(const Constant& weight) {
  if (weight.source() != nullptr) {
    return Checksum(*weight.source(), weight.offset(),
                    ByteSize(weight.dtype(), ElementCount(weight.shape())));
  }
  ASSIGN_OR_RETURN(const Tensor value, weight.Load());
  return Checksum(BytesOf(value));
}

absl::StatusOr<Graph> EvaluationGraph(const TrainingSource& source, const Signature& step,
                                      const Target& target) {
  TrainingImportOptions import = source.import;
  import.for_evaluation = true;
  ASSIGN_OR_RETURN(TrainableModel model, ImportOnnxForTraining(source.onnx, import));
  return WithContext(BuildEvaluation(std::move(model), step, source.loss, target),
                     source.onnx->name());
}

LentInputs StateOf(const Signature& step, bool is_slow) {
  LentInputs lent;
  for (const StateLink& link : step.state) lent[step.inputs[link.input].name] = is_slow;
  return lent;
}

absl::StatusOr<int64_t> LeastForEvaluation(const BuiltStep& built, const Signature& step,
                                           const Device& device) {
  ASSIGN_OR_RETURN(Graph graph, EvaluationGraph(built.source, step, device.target()));
  const CompileOptions options = {
      .max_dims = built.lowering.max_dims,
      .memory_budget = {
          {.threads = built.lowering.memory_budget.value_or(MemoryBudget()).threads}}};
  ASSIGN_OR_RETURN(BudgetPlanner planner,
                   PlannerFor(std::move(graph), device, options, StateOf(step, true)));
  ASSIGN_OR_RETURN(const Minimum least, planner.Least());
  // With some of the state resident, its placement may come out a little worse.
  return least.bytes + least.bytes / 8;
}

absl::StatusOr<Plan> LowerBeside(const Graph& graph, const Plan& step, const Device& device) {
  CompileOptions options = {.max_dims = step.bounds};
  if (!step.budget) return LowerWithin(graph, device, options);
  options.memory_budget = {step.budget->arena_bytes, step.budget->threads};
  LentInputs lent = StateOf(step.signature, false);
  for (const Buffer& buffer : step.buffers) {
    if (buffer.kind == Buffer::Kind::kInput && buffer.is_slow) {
      lent[step.signature.inputs[buffer.index].name] = true;
    }
  }
  ASSIGN_OR_RETURN(BudgetPlanner planner, PlannerFor(graph, device, options, std::move(lent)));
  absl::StatusOr<FittedPlan> fitted = planner.Fit(step.budget->arena_bytes);
  if (absl::IsResourceExhausted(fitted.status())) {
    ASSIGN_OR_RETURN(const Minimum least, planner.Least());
    fitted = planner.Fit(least.bytes);
  }
  RETURN_IF_ERROR(fitted.status());
  return std::move(fitted->plan);
}

absl::Status Differentiate(TrainableModel model, const StepSpec& spec, const Target& target,
                           BuiltStep& built) {
  if (spec.loss.kind == LossSpec::Kind::kCrossEntropy) {
    ASSIGN_OR_RETURN(built.info.classes, CountClasses(model.graph, spec.loss.output));
  }
  built.weights = WeightsOf(model.graph);
  ASSIGN_OR_RETURN(TrainingStep step, BuildTrainingStep(std::move(model), spec, target));
  built.initial = std::move(step.initial);
  built.graph = std::move(step.graph);
  std::vector<std::string_view> numbers;
  for (const auto& [input, value] : built.initial) {
    if (value.shape().empty()) numbers.push_back(*WeightOf(input));
  }
  if (!numbers.empty()) {
    built.warnings.push_back(
        absl::StrCat("these single numbers are trained; freeze any that is a constant: ",
                     absl::StrJoin(numbers, ", ")));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ExampleShapes> ExampleShapesOf(const Model& model, const Examples& examples) {
  ExampleShapes shapes;
  for (const ModelPort& input : model.inputs()) {
    ASSIGN_OR_RETURN(const auto array, examples.Find(input.name));
    shapes[input.name] =
        DeclaredShape(input).value_or(Ints(array->shape().begin() + 1, array->shape().end()));
  }
  return shapes;
}

absl::StatusOr<BuiltStep> BuildStep(const Model& model, const TrainingOptions& options,
                                    const Target& target) {
  const ModelState& state = ModelState::Of(model);
  if (state.onnx == nullptr) return Unsupported(state.name, ": only an ONNX model can be trained");
  RETURN_IF_ERROR(CheckOptions(options));
  BuiltStep built = {.source = {state.onnx, {options.example_shapes}}};
  TrainingImportOptions& import = built.source.import;
  for (const ModelPort& input : state.inputs) {
    if (import.example_shapes.contains(input.name)) continue;
    const std::optional<Ints> shape = DeclaredShape(input);
    if (!shape) {
      return Invalid(state.name, ": the model leaves the shape of input '", input.name,
                     "' open; give examples, or their shape");
    }
    import.example_shapes.emplace(input.name, *shape);
  }
  import.as_logits = options.loss.kind == LossOptions::Kind::kCrossEntropy;
  import.scored = options.loss.output;
  if (options.head) import.head = {options.head->classes, options.head->seed, options.loss.output};
  ASSIGN_OR_RETURN(const OnnxTrainingInfo onnx,
                   ReadOnnxTrainingInfo(state.onnx, import.head, import.scored));
  const StepSpec spec = ToSpec(options, onnx);
  built.source.loss = spec.loss;
  if (spec.loss.kind == LossSpec::Kind::kCrossEntropy && onnx.squashed_by) {
    built.warnings.push_back(absl::StrCat(
        "cross-entropy takes logits, but the output comes from ", Describe({*onnx.squashed_by}),
        ", so the model will learn badly; export it without that node"));
  }
  built.info = {.loss = ToLoss(options.loss.kind).second,
                .ignore_index = spec.loss.ignore_index,
                .optimizer = spec.optimizer.kind == OptimizerSpec::Kind::kAdamW ? "adamw"
                             : spec.optimizer.momentum != 0 ? "sgd with momentum"
                                                            : "sgd",
                .processes = options.processes};

  ASSIGN_OR_RETURN(TrainableModel trainable, Import(options.max_batch, built));
  built.lowering = {.memory_budget = options.memory_budget, .swap = options.swap};
  if (!import.only_batch) built.lowering.max_dims.emplace(kBatchSymbol, options.max_batch);
  RETURN_IF_ERROR(
      WithContext(Differentiate(std::move(trainable), spec, target, built), state.name));
  return built;
}

absl::Status FingerprintStep(BuiltStep& built) {
  auto weights = built.weights;
  std::map<std::string, uint64_t> initial;
  for (const auto& [input, value] : built.initial) {
    weights.erase(std::string(WeightOf(input).value_or("")));
    ASSIGN_OR_RETURN(initial[input], ChecksumOf(value));
  }
  std::map<std::string, uint64_t> fixed;
  for (const auto& [name, value] : weights) {
    if (!IsFloat(value.dtype())) continue;
    built.info.frozen.push_back({name, {value.dtype(), ToShape(value.shape())}});
    ASSIGN_OR_RETURN(fixed[name], ChecksumOf(value));
  }
  ASSIGN_OR_RETURN(const OnnxModelInfo onnx, ReadOnnxInfo(built.source.onnx));
  built.info.ops = Checksum(absl::StrJoin(onnx.op_counts, ",", absl::PairFormatter("=")));
  built.info.initial_weights = CombineChecksums(initial);
  built.info.fixed_weights = CombineChecksums(fixed);
  return absl::OkStatus();
}

absl::StatusOr<BudgetPlanner> PlannerForStep(Graph graph, const BuiltStep& built,
                                             const Device& device) {
  // A model that cannot be evaluated says so when that is asked for.
  const int64_t evaluation = LeastForEvaluation(built, graph.signature(), device).value_or(0);
  ASSIGN_OR_RETURN(BudgetPlanner planner, PlannerFor(std::move(graph), device, built.lowering));
  planner.ReserveArena(evaluation);
  return planner;
}

absl::StatusOr<Plan> LowerStep(Graph graph, const BuiltStep& built, const Device& device) {
  if (!built.lowering.memory_budget) return LowerWithin(std::move(graph), device, built.lowering);
  ASSIGN_OR_RETURN(BudgetPlanner planner, PlannerForStep(std::move(graph), built, device));
  ASSIGN_OR_RETURN(FittedPlan fitted, planner.Fit(built.lowering.memory_budget->bytes));
  return std::move(fitted.plan);
}

absl::StatusOr<BuiltPlan> BuildEvaluationPlan(const TrainingSource& source, const Plan& step,
                                              const Device& device) {
  const std::string& name = source.onnx->name();
  ASSIGN_OR_RETURN(Graph graph, EvaluationGraph(source, step.signature, device.target()));
  ASSIGN_OR_RETURN(Plan plan, WithContext(LowerBeside(graph, step, device), name));
  return BuiltPlan{std::move(graph), std::move(plan)};
}

}  // namespace thimble
