#include "tools/api/train/trainer_state.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "backends/collectives.h"
#include "backends/device.h"
#include "ir/io/byte_count.h"
#include "ir/status.h"
#include "ir/training.h"
#include "tools/api/budget/overhead.h"
#include "tools/api/dump_graphs.h"
#include "tools/api/runner_state.h"
#include "tools/api/train/order.h"

namespace thimble {
namespace {

bool IsFinite(const Tensor& tensor) {
  if (tensor.dtype() == DType::kF32) {
    return std::ranges::all_of(tensor.values<float>(), [](float x) { return std::isfinite(x); });
  }
  for (int64_t i = 0; i < tensor.size(); ++i) {
    if (!std::isfinite(tensor.GetAsDouble(i))) return false;
  }
  return true;
}

Tensor OneInteger(int64_t value) { return Tensor::Of<int64_t>({}, {value}); }

absl::StatusOr<double> ReadScalar(const Executable& executable, absl::Span<const Tensor> outputs,
                                  std::string_view name) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (executable.outputs()[i].name == name && outputs[i].size() == 1 && outputs[i].is_plain()) {
      return outputs[i].GetAsDouble(0);
    }
  }
  return Invalid("the executable has no scalar output '", name, "'");
}

}  // namespace

absl::StatusOr<Trainer> TrainerState::Create(const TrainingExecutable& executable,
                                             const TrainerOptions& options) {
  const TrainingExecutableState& compiled = TrainingExecutableState::Of(executable);
  const Group group(options.communicator);
  const auto create = [&]() -> absl::StatusOr<std::unique_ptr<TrainerState>> {
    if (group.size() != compiled.info.processes) {
      return Invalid(compiled.name, ": the number of processes is ", group.size(),
                     ", but the step was compiled for ", compiled.info.processes);
    }
    ASSIGN_OR_RETURN(const auto device,
                     DeviceOrCpu(options.device ? options.device : compiled.step.device()));
    const auto joined = group.size() > 1 ? WithCollectives(device, options.communicator) : device;
    const auto rank = group.size() > 1 ? std::optional<int64_t>(group.rank()) : std::nullopt;
    ASSIGN_OR_RETURN(const auto dump, DumpAsOneGraph(options.dump, *device, rank));
    ASSIGN_OR_RETURN(Runner runner, Runner::Create(compiled.step, {joined, options.threads, dump}));
    std::unique_ptr<TrainerState> trainer(new TrainerState(executable, group, std::move(runner)));
    trainer->device_ = device;
    trainer->seed = options.seed;
    RETURN_IF_ERROR(trainer->Initialize());
    return trainer;
  };
  absl::StatusOr<std::unique_ptr<TrainerState>> trainer = create();
  RETURN_IF_ERROR(group.Agree(trainer.status()));
  const StepInfo& info = compiled.info;
  RETURN_IF_ERROR(group.CheckSame(
      {info.ops, info.fixed_weights, info.initial_weights, options.seed, (*trainer)->state.size()},
      "its model, its optimiser or its seed"));
  return Trainer(*std::move(trainer));
}

absl::Status TrainerState::Initialize() {
  const Executable& step = compiled().step;
  executor_ = RunnerState::Of(runner).executor.get();
  ASSIGN_OR_RETURN(std::vector<Tensor> tensors, AllocateState(program(), *device_));
  for (size_t i = 0; i < tensors.size(); ++i) {
    const std::string& input = step.inputs()[step.state()[i].input].name;
    state[input] = std::move(tensors[i]);
    if (WeightOf(input)) RETURN_IF_ERROR(WriteState(input, compiled().initial.at(input)));
  }
  return absl::OkStatus();
}

void TrainerState::ReleaseStep() const {
  if (program().plan.budget) executor_->ReleaseArena();
}

void TrainerState::ReleaseEvaluation() const {
  if (!program().plan.budget) return;
  evaluator_.reset();
  evaluation_.reset();
  ReturnFreeHeap();
}

absl::Status TrainerState::WriteState(const std::string& input, const Constant& value) {
  ReleaseStep();
  ReleaseEvaluation();
  Tensor& to = state.at(input);
  // A copy on the way would stay in the heap, and so in the peak of the whole run.
  if (to.is_plain() && value.source() != nullptr && value.dtype() == to.dtype()) {
    return value.source()->Read(value.offset(), absl::MakeSpan(to.data(), to.byte_size()));
  }
  ASSIGN_OR_RETURN(const Tensor loaded, value.Load());
  ASSIGN_OR_RETURN(const Tensor converted, Convert(loaded, to.dtype()));
  return to.CopyFrom(converted);
}

absl::StatusOr<Tensor> TrainerState::ReadState(const std::string& input) const {
  RETURN_IF_ERROR(CheckIntact());
  ReleaseStep();
  ReleaseEvaluation();
  ASSIGN_OR_RETURN(Tensor value, state.at(input).ToPlain());
  if (IsFinite(value)) return value;
  // An attention mask, for one, is infinite from the start.
  if (WeightOf(input)) {
    ASSIGN_OR_RETURN(const Tensor initial, compiled().initial.at(input).Load());
    if (!IsFinite(initial)) return value;
  }
  return absl::OutOfRangeError(absl::StrCat("'", WeightOf(input).value_or(input),
                                            "' is not finite after step ", steps,
                                            "; try a lower learning rate, or clipping"));
}

absl::Status TrainerState::CheckIntact() const {
  if (!is_lost && batches_ == 0) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "step ", steps + 1, " has failed and left the weights unusable; load a checkpoint"));
}

absl::Status TrainerState::MarkIntact() {
  for (auto& [input, tensor] : state) {
    if (!input.starts_with(kAccumulatorPrefix)) continue;
    ASSIGN_OR_RETURN(const Tensor zeros, Tensor::Zeros(tensor.dtype(), tensor.shape()));
    RETURN_IF_ERROR(tensor.CopyFrom(zeros));
  }
  is_lost = false;
  batches_ = 0;
  loss_ = 0;
  return absl::OkStatus();
}

absl::Status TrainerState::CheckUpdate(double learning_rate, int64_t batches) const {
  if (!(learning_rate >= 0 && learning_rate <= std::numeric_limits<float>::max())) {
    return Invalid("the learning rate must be finite and not negative, but is ", learning_rate);
  }
  if (batches < 1) return Invalid("an update needs at least one batch, but has ", batches);
  if (batches > 1 && !compiled().accumulates) {
    return Invalid(compiled().name, ": the step was compiled without accumulation, so an update ",
                   "takes one batch and not ", batches);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Tensor>> TrainerState::Gather(const Executable& target,
                                                         const ReadyBatch& batch,
                                                         TensorMap own) const {
  // Each batch of each process has random numbers of its own.
  const uint64_t counter = MixBits(MixBits(steps, batches_), group.rank());
  own.emplace(kRandomKeyInput, Tensor::Of<int64_t>({2}, {std::bit_cast<int64_t>(MixBits(seed, 0)),
                                                         std::bit_cast<int64_t>(counter)}));
  own.emplace(kLabelsInput, batch.batch.labels);
  std::vector<Tensor> inputs;
  inputs.reserve(target.inputs().size());
  for (const TensorInfo& input : target.inputs()) {
    const Tensor* found = nullptr;
    for (const TensorMap* tensors : {&state, &batch.batch.inputs, &std::as_const(own)}) {
      if (const auto at = tensors->find(input.name); at != tensors->end()) found = &at->second;
    }
    if (found == nullptr) return Invalid("the executable has the unknown input '", input.name, "'");
    inputs.push_back(*found);
  }
  return inputs;
}

absl::StatusOr<std::optional<double>> TrainerState::Run(const ReadyBatch& batch, int64_t all_terms,
                                                        double learning_rate, bool is_last) {
  const Executable& step = compiled().step;
  TensorMap own;
  own.emplace(kLossScaleInput,
              Tensor::Scalar(DType::kF32, LossScale(compiled(), batch, all_terms)));
  own.emplace(kLearningRateInput, Tensor::Scalar(DType::kF32, learning_rate));
  own.emplace(kStepInput, OneInteger(steps + 1));
  own.emplace(kApplyInput, Tensor::Scalar(DType::kBool, is_last ? 1 : 0));
  ASSIGN_OR_RETURN(const std::vector<Tensor> inputs, Gather(step, batch, std::move(own)));

  ReleaseEvaluation();
  if (const auto& recorder = RunnerState::Of(runner).recorder) recorder->SetIteration(steps + 1);
  is_lost = true;
  ASSIGN_OR_RETURN(const auto outputs,
                   WithContext(runner.Run(inputs), absl::StrCat("step ", steps + 1)));
  ASSIGN_OR_RETURN(const double loss, ReadScalar(step, outputs, kLossOutput));
  // Every process has the same loss, and so takes the same way.
  if (!std::isfinite(loss)) {
    return group.Agree(absl::OutOfRangeError(absl::StrCat(
        "the loss is not finite (", std::isnan(loss) ? "NaN" : "infinite", ") at step ", steps + 1,
        "; try a lower learning rate or clipping, and check the data")));
  }
  is_lost = false;
  loss_ += loss;
  ++batches_;
  if (!is_last) return std::nullopt;
  ++steps;
  batches_ = 0;
  return std::exchange(loss_, 0);
}

absl::Status TrainerState::PrepareEvaluation() {
  if (evaluator_) return absl::OkStatus();
  ReleaseStep();
  ASSIGN_OR_RETURN(evaluation_, compiled().make_evaluation());
  if (const std::optional<Budget>& budget = program().plan.budget) {
    const int64_t lack = evaluation_->memory_budget().value_or(0) - budget->arena_bytes;
    if (lack > 0) {
      return absl::ResourceExhaustedError(
          absl::StrCat(compiled().name, ": evaluating takes ", ExactBytes(lack),
                       " more than the step's working memory; raise the memory budget"));
    }
  }
  ASSIGN_OR_RETURN(evaluator_,
                   Runner::Create(*evaluation_, {device_, runner.threads(), Dumper::Off()}));
  return absl::OkStatus();
}

absl::Status TrainerState::Score(const ReadyBatch& batch, Scores& scores) {
  RETURN_IF_ERROR(CheckIntact());
  RETURN_IF_ERROR(PrepareEvaluation());
  if (batch.examples == 0) return absl::OkStatus();
  TensorMap own;
  own.emplace(kLossScaleInput,
              Tensor::Scalar(DType::kF32, LossScale(compiled(), batch, batch.terms)));
  ASSIGN_OR_RETURN(const auto inputs, Gather(*evaluation_, batch, std::move(own)));
  ASSIGN_OR_RETURN(const auto outputs, evaluator_->Run(inputs));
  ASSIGN_OR_RETURN(const double loss, ReadScalar(*evaluation_, outputs, kLossOutput));
  if (compiled().info.loss == StepInfo::Loss::kCrossEntropy) {
    ASSIGN_OR_RETURN(const double correct, ReadScalar(*evaluation_, outputs, kCorrectOutput));
    scores.correct += correct;
  }
  scores.examples += static_cast<double>(batch.examples);
  scores.terms += static_cast<double>(batch.terms);
  scores.loss += loss * static_cast<double>(batch.terms);
  return absl::OkStatus();
}

absl::StatusOr<Metrics> TrainerState::Total(const Scores& scores) const {
  std::array sums = {scores.examples, scores.terms, scores.loss, scores.correct};
  RETURN_IF_ERROR(group.Sum(absl::MakeSpan(sums)));
  const auto& [examples, terms, loss, correct] = sums;
  Metrics metrics = {static_cast<int64_t>(examples), loss / std::max(terms, 1.0)};
  if (compiled().info.loss == StepInfo::Loss::kCrossEntropy) {
    metrics.accuracy = correct / std::max(terms, 1.0);
  }
  return metrics;
}

}  // namespace thimble
