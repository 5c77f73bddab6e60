// Trains with a compiled training step, and needs no compiler. docs/training.md has a tour.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "backends/communicator.h"  // IWYU pragma: export
#include "ir/io/examples.h"         // IWYU pragma: export
#include "thimble/runtime.h"        // IWYU pragma: export

namespace thimble {

// A model compiled together with its loss and optimiser, and the weights to start from. It is
// immutable, and copies share everything.
class TrainingExecutable {
 public:
  // Opens what ExportTraining wrote, named as for Executable::Load.
  static absl::StatusOr<TrainingExecutable> Load(const std::string& path,
                                                 const LoadOptions& options = {});

  // The model's inputs. The first axis of each counts examples.
  absl::Span<const TensorInfo> inputs() const;
  // Nothing if the model computes its own loss.
  const std::optional<TensorType>& labels() const;
  // The most examples that a batch may have in one process.
  int64_t max_batch() const;
  int processes() const;

  // The weights that gradients update, the running statistics, and the float weights that stay.
  absl::Span<const TensorInfo> parameters() const;
  absl::Span<const TensorInfo> statistics() const;
  absl::Span<const TensorInfo> frozen() const;

  // What the compiler found that is allowed, but probably not meant.
  absl::Span<const std::string> warnings() const;

 private:
  friend struct TrainingExecutableState;
  explicit TrainingExecutable(std::shared_ptr<const struct TrainingExecutableState> state);

  std::shared_ptr<const TrainingExecutableState> state_;
};

// Tensors of another element type are converted by value; one that an integer type cannot hold is
// an error. Axes of size 1 within an example may be missing or added.
struct Batch {
  TensorMap inputs;
  // Unused if the model computes its own loss.
  Tensor labels;
  // It counts for nothing. A process that has no examples for a step passes any valid one so.
  bool is_filler = false;
};

struct Metrics {
  int64_t examples = 0;
  double loss = 0;
  // With cross-entropy: the share of the labels, not ignored, that have the largest score.
  std::optional<double> accuracy;
};

struct TrainerOptions {
  // As in RunnerOptions.
  std::shared_ptr<const Device> device;
  int threads = 0;
  // Of dropout, and of the order of the examples.
  uint64_t seed = 0;
  // For an executable of several processes. All of them then make the same calls, each with its own
  // share of the examples. Only that of rank 0 reads and writes files. An error that is not met in
  // the middle of a step reaches all of them, the other ranks as an Aborted error.
  std::shared_ptr<Communicator> communicator;
  // As in RunnerOptions. Each update is an iteration, and evaluations are not dumped.
  std::shared_ptr<Dumper> dump;
};

struct StepOptions {
  double learning_rate = 1e-3;
};

// The weights and the optimiser's state, which stay on the device, and the means to update them.
// One thread may use it at a time. The same executable, seed, batches and thread count give the
// same bits.
class Trainer {
 public:
  static absl::StatusOr<Trainer> Create(const TrainingExecutable& executable,
                                        const TrainerOptions& options = {});

  Trainer(Trainer&&) noexcept;
  Trainer& operator=(Trainer&&) noexcept;
  ~Trainer();

  const TrainingExecutable& executable() const;
  // The updates so far, those before a checkpoint included.
  int64_t steps() const;

  // Makes one update, and gives the mean loss before it. A batch that is refused changes nothing.
  // After any other error, such as the OutOfRange error for a loss that is not finite, the weights
  // are lost until LoadCheckpoint.
  absl::StatusOr<double> Step(const Batch& batch, const StepOptions& options) {
    return Step(absl::MakeConstSpan(&batch, 1), options);
  }
  // One update from the gradients of several batches, if the executable accumulates.
  absl::StatusOr<double> Step(absl::Span<const Batch> batches, const StepOptions& options);

  // Scores the present weights in inference mode.
  absl::StatusOr<Metrics> Evaluate(const Batch& batch);

  // A plain copy of a parameter or a statistic.
  absl::StatusOr<Tensor> Weight(std::string_view name) const;

  // Replaces the checkpoint in `folder`, which it creates, at once and whole.
  absl::Status SaveCheckpoint(const std::string& folder);
  // Takes over the weights, the optimiser's state, the seed, the steps and the place in the data.
  // A checkpoint that is missing (NotFound), damaged or of another model changes nothing.
  absl::Status LoadCheckpoint(const std::string& folder);

  // These are as in Runner, for the training step. The bytes include the state.
  int threads() const;
  int64_t planned_bytes() const;
  void SetProfiling(bool on);
  std::vector<StepProfile> Profile() const;
  std::vector<HostStep> host_steps() const;
  absl::Status FlushDump();

 private:
  friend class TrainerState;
  explicit Trainer(std::unique_ptr<class TrainerState> state);

  std::unique_ptr<TrainerState> state_;
};

// Opens a .npz file or an exported dataset, and holds none of its arrays in memory. One that is
// compressed or in Fortran order is unpacked into an unnamed file in `spill_dir`, whose default is
// that of LoadOptions.
absl::StatusOr<Examples> OpenExamples(const std::string& path, const std::string& spill_dir = "");

struct DataOptions {
  // The array of labels. Each input takes the array of its own name.
  std::string labels = "labels";
  // The examples in a batch, over all processes. 0 stands for the most that the executable takes.
  int64_t batch = 0;
};

// Scores the present weights in inference mode, on every example.
absl::StatusOr<Metrics> Evaluate(Trainer& trainer, const Examples& examples,
                                 const DataOptions& options = {});

struct Schedule {
  enum class Decay : uint8_t { kNone, kCosine };

  // For `step`, from 1, of a run of `steps`.
  double At(int64_t step, int64_t steps) const;

  double learning_rate = 1e-3;
  // Step s of these has s / warmup_steps of the rate.
  int64_t warmup_steps = 0;
  // After them, as PyTorch's CosineAnnealingLR over the steps that are left.
  Decay decay = Decay::kNone;
  double final_rate = 0;
};

struct CheckpointOptions {
  enum class Existing : uint8_t { kRefuse, kResume, kReplace };

  // Empty for no checkpoints.
  std::string folder;
  // What to do if it holds one. Without one, the run starts from the trainer as it is.
  Existing existing = Existing::kRefuse;
  // 0 spaces them by time. One is also written when the run ends or is stopped.
  int64_t every_steps = 0;
};

// Where a run stands after a step.
struct Progress {
  int64_t step = 0;   // From 1.
  int64_t steps = 0;  // At the end of the run.
  double epochs = 0;  // The passes over the data so far.
  int64_t examples = 0;
  double loss = 0;
  double learning_rate = 0;
  double seconds = 0;  // That the step took, any wait for its data included.
};

struct FitOptions {
  DataOptions data;
  // One of these two says when to end. They count what was done before a checkpoint.
  int64_t steps = 0;
  int64_t epochs = 0;
  // The batches of one update. The last update of an epoch may have fewer, and its last batch
  // fewer examples, unless that batch is dropped.
  int64_t accumulate = 1;
  bool drop_last = false;
  bool shuffle = true;
  Schedule schedule;
  CheckpointOptions checkpoint;

  // Evaluated at the end, and after each epoch or else every so many steps.
  std::optional<Examples> held_out;
  int64_t evaluate_every_steps = 0;

  // Each may be empty. An error of theirs ends the run.
  // Once the data has been checked and any checkpoint loaded, with the steps done and to be
  // reached.
  std::function<absl::Status(int64_t step, int64_t steps)> on_start;
  std::function<absl::Status(const Progress&)> on_step;
  std::function<absl::Status(int64_t step, const Metrics&)> on_evaluation;
  // Asked between steps, and between the batches of an evaluation. All processes stop if one does.
  std::function<bool()> should_stop;
};

struct FitResult {
  bool was_stopped = false;
  // Of the final weights.
  std::optional<Metrics> evaluation;
};

// Trains on `examples`, from the trainer's place in them, while a thread of its own reads ahead. It
// checks the arrays and the labels before it writes anything. A checkpoint in the middle of a run
// replaces the one before only once the next loss has turned out finite.
absl::StatusOr<FitResult> Fit(Trainer& trainer, const Examples& examples,
                              const FitOptions& options);

}  // namespace thimble
