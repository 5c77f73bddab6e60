#include "tools/api/train/executable.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include "exporter/executable_file.h"
#include "exporter/paths.h"
#include "ir/status.h"
#include "ir/training.h"
#include "tools/api/no_throw.h"

namespace thimble {
namespace {

namespace fs = std::filesystem;

absl::Status FindState(TrainingExecutableState& state) {
  for (const StateLink& link : state.step.state()) {
    const auto& [input, type] = state.step.inputs()[link.input];
    if (!IsStatic(type.shape)) return Invalid("the size of '", input, "' varies");
    const std::optional<std::string_view> weight = WeightOf(input);
    if (!weight) continue;
    const auto initial = state.initial.find(input);
    if (initial == state.initial.end() || ToShape(initial->second.shape()) != type.shape) {
      return Invalid("'", input, "' has no initial value");
    }
    (input.starts_with(kParameterPrefix) ? state.parameters : state.statistics)
        .push_back({std::string(*weight), type});
  }
  return absl::OkStatus();
}

absl::Status FindInputs(TrainingExecutableState& state) {
  std::set<std::string_view> others = {kRandomKeyInput, kLossScaleInput, kLearningRateInput,
                                       kStepInput};
  for (const StateLink& link : state.step.state()) {
    others.insert(state.step.inputs()[link.input].name);
  }
  std::set<std::string> symbols;
  for (const TensorInfo& input : state.step.inputs()) {
    for (const Dim& size : input.type.shape) size.CollectSymbols(symbols);
    if (input.name == kLabelsInput) {
      state.labels = input.type;
    } else if (input.name == kApplyInput) {
      state.accumulates = true;
    } else if (!others.contains(input.name)) {
      if (input.type.shape.empty()) return Invalid("input '", input.name, "' has no batch axis");
      state.inputs.push_back(input);
    }
  }
  if (state.inputs.empty()) return Invalid("it has no inputs");
  if (state.labels.has_value() == (state.info.loss == StepInfo::Loss::kModelOutput)) {
    return Invalid("its labels do not fit its loss");
  }
  const Dim& batch = state.inputs.front().type.shape.front();
  const Dim bound = batch.Substitute(state.step.max_dims());
  if (const auto symbol = batch.symbol()) state.batch_symbol = *symbol;
  if (!bound.is_static() || bound.value() < 1 || symbols.size() > (state.batch_symbol ? 1 : 0)) {
    return Invalid("its sizes depend on more than a bounded batch");
  }
  state.max_batch = bound.value();
  return absl::OkStatus();
}

absl::Status CheckBelongs(const std::string& executable, uint64_t id,
                          const std::string& state_file) {
  ASSIGN_OR_RETURN(const ExecutableFile file, ReadExecutable(executable));
  if (file.id() == id) return absl::OkStatus();
  return Invalid(state_file, ": does not belong to ", executable, "; export the step again");
}

}  // namespace

std::string InitialStatePath(const std::string& executable) {
  return fs::path(executable).replace_extension(".state.bin");
}

std::string EvaluationFolder(const std::string& executable) {
  return fs::path(executable).replace_filename("evaluation");
}

std::optional<std::string_view> WeightOf(std::string_view input) {
  for (const std::string_view prefix : {kParameterPrefix, kStatisticPrefix}) {
    if (input.starts_with(prefix)) return input.substr(prefix.size());
  }
  return std::nullopt;
}

absl::StatusOr<TrainingExecutable> TrainingExecutableState::Wrap(TrainingExecutableState state) {
  const std::string context = absl::StrCat(state.name, ": is no training step");
  RETURN_IF_ERROR(WithContext(FindState(state), context));
  RETURN_IF_ERROR(WithContext(FindInputs(state), context));
  return TrainingExecutable(std::make_shared<const TrainingExecutableState>(std::move(state)));
}

absl::Status TrainingExecutableState::CheckBatchSize(int64_t examples) const {
  if (!batch_symbol && examples != max_batch) {
    return Invalid("a batch of ", examples, " is needed, but the model takes only batches of ",
                   max_batch, why_fixed.empty() ? "" : ": ", why_fixed);
  }
  if (examples >= 1 && examples <= max_batch) return absl::OkStatus();
  return Invalid("a batch has ", examples, " examples, but the step was compiled for 1 to ",
                 max_batch);
}

Ints TrainingExecutableState::ShapeFor(const TensorType& type, int64_t examples) const {
  return Evaluate(type.shape, batch_symbol ? DimValues{{*batch_symbol, examples}} : DimValues());
}

TrainingExecutable::TrainingExecutable(std::shared_ptr<const TrainingExecutableState> state)
    : state_(std::move(state)) {}

absl::StatusOr<TrainingExecutable> TrainingExecutable::Load(const std::string& path,
                                                            const LoadOptions& options) {
  return NoThrow([&]() -> absl::StatusOr<TrainingExecutable> {
    ASSIGN_OR_RETURN(const std::string file, FindExecutable(path));
    ASSIGN_OR_RETURN(Executable step, Executable::Load(file, options));
    if (std::ranges::count(step.outputs(), kLossOutput, &TensorInfo::name) == 0) {
      return Invalid(file, ": is no training step; make one with `thimble train --export`");
    }
    const std::string state_file = InitialStatePath(file);
    ASSIGN_OR_RETURN(const CheckpointFile initial, CheckpointFile::Open(state_file));
    RETURN_IF_ERROR(CheckBelongs(file, initial.info().step_id, state_file));
    RETURN_IF_ERROR(initial.Verify());

    TrainingExecutableState state = {file, std::move(step), initial.info().step};
    for (const CheckpointInfo::Entry& entry : initial.info().entries) {
      state.initial.emplace(entry.name, initial.Value(entry));
    }
    LoadOptions beside = options;
    beside.weights.clear();
    beside.memory_budget.reset();
    if (const ExecutableState& loaded = ExecutableState::Of(state.step); loaded.is_placed_at_load) {
      const Budget& budget = *loaded.program->plan.budget;
      beside.memory_budget = {budget.arena_bytes, budget.threads};
    }
    const std::string evaluation = EvaluationFolder(file) / fs::path(file).filename();
    state.make_evaluation = [=, id = initial.info().evaluation_id]() -> absl::StatusOr<Executable> {
      RETURN_IF_ERROR(CheckBelongs(evaluation, id, state_file));
      return Executable::Load(evaluation, beside);
    };
    return TrainingExecutableState::Wrap(std::move(state));
  });
}

absl::Span<const TensorInfo> TrainingExecutable::inputs() const { return state_->inputs; }
const std::optional<TensorType>& TrainingExecutable::labels() const { return state_->labels; }
int64_t TrainingExecutable::max_batch() const { return state_->max_batch; }
int TrainingExecutable::processes() const { return state_->info.processes; }
absl::Span<const TensorInfo> TrainingExecutable::parameters() const { return state_->parameters; }
absl::Span<const TensorInfo> TrainingExecutable::statistics() const { return state_->statistics; }
absl::Span<const TensorInfo> TrainingExecutable::frozen() const { return state_->info.frozen; }
absl::Span<const std::string> TrainingExecutable::warnings() const { return state_->warnings; }

}  // namespace thimble
