#include "thimble/trainer.h"

#include <utility>

#include "ir/footprint.h"
#include "ir/status.h"
#include "ir/training.h"
#include "tools/api/executable_state.h"
#include "tools/api/no_throw.h"
#include "tools/api/train/checkpoints.h"
#include "tools/api/train/trainer_state.h"

namespace thimble {

absl::StatusOr<Trainer> Trainer::Create(const TrainingExecutable& executable,
                                        const TrainerOptions& options) {
  return NoThrow([&] { return TrainerState::Create(executable, options); });
}

Trainer::Trainer(std::unique_ptr<TrainerState> state) : state_(std::move(state)) {}
Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;
Trainer::~Trainer() = default;

const TrainingExecutable& Trainer::executable() const { return state_->executable; }
int64_t Trainer::steps() const { return state_->steps; }

absl::StatusOr<double> Trainer::Step(absl::Span<const Batch> batches, const StepOptions& options) {
  return NoThrow([&]() -> absl::StatusOr<double> {
    std::vector<ReadyBatch> ready;
    int64_t terms = 0;
    const auto prepare = [&]() -> absl::Status {
      RETURN_IF_ERROR(state_->CheckIntact());
      RETURN_IF_ERROR(state_->CheckUpdate(options.learning_rate, std::ssize(batches)));
      for (const Batch& batch : batches) {
        ASSIGN_OR_RETURN(ready.emplace_back(), PrepareBatch(state_->compiled(), batch));
        terms += ready.back().terms;
      }
      return absl::OkStatus();
    };
    RETURN_IF_ERROR(state_->group.Agree(prepare()));
    RETURN_IF_ERROR(state_->group.Sum(absl::MakeSpan(&terms, 1)));
    std::optional<double> loss;
    for (const ReadyBatch& batch : ready) {
      ASSIGN_OR_RETURN(loss,
                       state_->Run(batch, terms, options.learning_rate, &batch == &ready.back()));
    }
    return *loss;
  });
}

absl::StatusOr<Metrics> Trainer::Evaluate(const Batch& batch) {
  return NoThrow([&]() -> absl::StatusOr<Metrics> {
    Scores scores;
    const absl::StatusOr<ReadyBatch> ready = PrepareBatch(state_->compiled(), batch);
    RETURN_IF_ERROR(
        state_->group.Agree(ready.ok() ? state_->Score(*ready, scores) : ready.status()));
    return state_->Total(scores);
  });
}

absl::StatusOr<Tensor> Trainer::Weight(std::string_view name) const {
  return NoThrow([&]() -> absl::StatusOr<Tensor> {
    RETURN_IF_ERROR(state_->CheckIntact());
    for (const std::string_view prefix : {kParameterPrefix, kStatisticPrefix}) {
      const auto found = state_->state.find(absl::StrCat(prefix, name));
      if (found == state_->state.end()) continue;
      ASSIGN_OR_RETURN(const std::vector<Tensor> copy, CopyTensors({found->second}));
      return copy.front();
    }
    return absl::NotFoundError(absl::StrCat("no weight '", name, "' is being trained"));
  });
}

absl::Status Trainer::SaveCheckpoint(const std::string& folder) {
  return NoThrow([&] { return state_->group.Agree(CommitCheckpoint(*state_, folder)); });
}

absl::Status Trainer::LoadCheckpoint(const std::string& folder) {
  return NoThrow([&] { return RestoreCheckpoint(*state_, folder); });
}

int Trainer::threads() const { return state_->runner.threads(); }

int64_t Trainer::planned_bytes() const {
  int64_t bytes = state_->runner.planned_bytes();
  const Plan& plan = ExecutableState::Of(state_->compiled().step).program->plan;
  if (plan.budget) return bytes + FootprintOf(plan).state;
  for (const auto& [input, tensor] : state_->state) bytes += tensor.byte_size();
  return bytes;
}

absl::Status Trainer::FlushDump() {
  return NoThrow([&] { return state_->group.Agree(state_->runner.FlushDump()); });
}

void Trainer::SetProfiling(bool on) { state_->runner.SetProfiling(on); }
std::vector<StepProfile> Trainer::Profile() const { return state_->runner.Profile(); }
std::vector<HostStep> Trainer::host_steps() const { return state_->runner.host_steps(); }

}  // namespace thimble
