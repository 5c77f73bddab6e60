// What stands behind a Trainer.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "backends/executor.h"
#include "exporter/checkpoint_file.h"
#include "thimble/trainer.h"
#include "tools/api/executable_state.h"
#include "tools/api/train/batches.h"
#include "tools/api/train/executable.h"
#include "tools/api/train/group.h"

namespace thimble {

// Sums over the batches of an evaluation, in one process.
struct Scores {
  double examples = 0;
  double terms = 0;
  double loss = 0;
  double correct = 0;
};

class TrainerState {
 public:
  static absl::StatusOr<Trainer> Create(const TrainingExecutable& executable,
                                        const TrainerOptions& options);
  static TrainerState& Of(Trainer& trainer) { return *trainer.state_; }
  static const TrainerState& Of(const Trainer& trainer) { return *trainer.state_; }

  const TrainingExecutableState& compiled() const {
    return TrainingExecutableState::Of(executable);
  }

  // Refuses a rate, or a number of batches for one update, that the step cannot take.
  absl::Status CheckUpdate(double learning_rate, int64_t batches) const;
  // Runs one of the batches of an update, whose terms in all processes are `all_terms`. After the
  // last of them it gives the update's loss.
  absl::StatusOr<std::optional<double>> Run(const ReadyBatch& batch, int64_t all_terms,
                                            double learning_rate, bool is_last);

  absl::Status PrepareEvaluation();
  absl::Status Score(const ReadyBatch& batch, Scores& scores);
  // Over all processes.
  absl::StatusOr<Metrics> Total(const Scores& scores) const;

  // A plain tensor that may be the state itself. Refuses one that training has made not finite.
  absl::StatusOr<Tensor> ReadState(const std::string& input) const;
  absl::Status WriteState(const std::string& input, const Constant& value);
  // An error unless the state is that after `steps` whole updates.
  absl::Status CheckIntact() const;
  // Says so of a state that was just loaded.
  absl::Status MarkIntact();

  TrainingExecutable executable;
  Group group;
  Runner runner;
  // By the name of the input, on the device.
  TensorMap state;
  uint64_t seed = 0;
  int64_t steps = 0;
  DataPlace place;
  bool is_lost = false;

 private:
  TrainerState(TrainingExecutable executable, Group group, Runner runner)
      : executable(std::move(executable)), group(std::move(group)), runner(std::move(runner)) {}

  const Program& program() const { return *ExecutableState::Of(compiled().step).program; }
  absl::Status Initialize();
  // Under a budget, the step, the evaluation and copies of state take turns in the same memory.
  void ReleaseStep() const;
  void ReleaseEvaluation() const;
  // The inputs of the step or of the evaluation, of which `own` has those that only one has.
  absl::StatusOr<std::vector<Tensor>> Gather(const Executable& target, const ReadyBatch& batch,
                                             TensorMap own) const;

  std::shared_ptr<const Device> device_;
  Executor* executor_ = nullptr;  // That of `runner`.
  mutable std::optional<Executable> evaluation_;
  mutable std::optional<Runner> evaluator_;
  // Of the update that is under way.
  int64_t batches_ = 0;
  double loss_ = 0;
};

}  // namespace thimble
