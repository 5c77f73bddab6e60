// Runs a program on a device.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "backends/arena.h"
#include "backends/calls.h"
#include "backends/device.h"
#include "backends/ports.h"
#include "backends/program.h"
#include "backends/slow_tier.h"
#include "backends/step_observer.h"
#include "ir/tensor.h"

namespace thimble {

class LateMemory;
class Steering;

// What one step took, summed over the profiled runs.
struct StepTime {
  int64_t runs = 0;
  double seconds = 0;
  double flops = 0;
};

// Owns an arena and a queue, and is used by one thread at a time.
//
// Inputs and outputs stand in the order of the plan's signature. The device uses them in place if
// it can, and otherwise they are copied. State is updated as ir/state.h says: an input that is
// overwritten is itself the linked output, and one that is appended to must begin where its output
// does, in the same Storage. What a run writes may share no memory with another of its tensors.
class Executor {
 public:
  // `device` must outlive the executor. If every symbol of the plan has a bound, the arena is
  // allocated here for those bounds.
  static absl::StatusOr<std::unique_ptr<Executor>> Create(std::shared_ptr<const Program> program,
                                                          const Device& device, int threads);

  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor();

  // The results other than state are plain and the executor's own: the next run overwrites them,
  // but they never dangle. On the CPU, a run whose inputs are dense and have the shapes of the run
  // before allocates nothing, unless sizes change during the run.
  absl::StatusOr<absl::Span<const Tensor>> Run(absl::Span<const Tensor> inputs);
  // Writes the results into `outputs`, which first take their shapes as by Tensor::SetShape.
  absl::Status Run(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs);

  // The two halves of that. Several runs may be started before one Finish, and the memory of their
  // host tensors must last until then. A run with new shapes first finishes those before it.
  absl::Status Start(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs);
  absl::Status Finish();

  // Gives the arena back until the next run. None may be under way.
  void ReleaseArena();

  Queue& queue() { return *queue_; }
  // Activations, outputs, scratch and copies of inputs, as last placed.
  int64_t arena_bytes() const;
  // That of the step's command for the present sizes, if it has one.
  std::string_view host_reason(size_t step) const;

  // It sees the runs that start from now on, and must outlive them. Null stands for none.
  void SetObserver(StepObserver* observer) { observer_ = observer; }

  // Turning it on clears the times.
  void SetProfiling(bool on);
  // One entry for each step of the plan.
  absl::Span<const StepTime> step_times() const { return times_; }
  // The symbols' values in the last run.
  const DimValues& dims() const { return dims_; }

 private:
  struct BoundStep {
    std::unique_ptr<Command> command;  // Null if the step's outputs are empty.
    std::vector<Location> operands;
    double flops = 0;
    bool has_addresses = false;
    std::optional<Address> scratch;  // If it is not the arena's.
  };

  Executor(std::shared_ptr<const Program> program, const Device& device,
           const PlacedWeights& weights, std::unique_ptr<Queue> queue);

  bool IsBoundFor(absl::Span<const Tensor> inputs) const;
  absl::Status BindInputs(absl::Span<const Tensor> inputs);
  absl::Status Bind(DimValues dims);
  absl::StatusOr<BoundStep> BindStep(size_t index, const DimValues& dims) const;
  absl::Status Enqueue(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs);
  absl::Status EnqueueStep(size_t index);
  // EnqueueStep, with the observer and the clock.
  absl::Status RunStep(size_t index);
  // Waits for the device, and gathers what its commands met.
  absl::Status Collect();

  // executor_late.cc
  absl::Status EnqueueSteered(absl::Span<Tensor> outputs);
  absl::Status PrepareLate(size_t index);
  absl::StatusOr<int64_t> ReadScalar(size_t index);
  absl::Status GiveLateOutput(int buffer, absl::Span<Tensor> outputs);

  LiveRun Live() const { return {program_.get(), device_, queue_.get(), &dims_, addresses_}; }

  std::shared_ptr<const Program> program_;
  std::shared_ptr<const void> turn_;
  const Device* device_;
  const bool on_host_;
  Arena arena_;  // A slot for each buffer of the plan, then one for each step's scratch.
  Ports ports_;
  // These two are null unless the plan has control steps.
  std::unique_ptr<Steering> steering_;
  std::unique_ptr<LateMemory> late_;
  std::vector<int> late_outputs_;   // Their buffers.
  std::unique_ptr<SlowTier> slow_;  // Null if no buffer is slow.
  std::unique_ptr<Queue> queue_;  // It may wait for the device as it goes, so it goes before those.

  // These two have an entry for each buffer of the plan.
  std::vector<Address> addresses_;
  std::vector<std::vector<int>> users_;  // The steps.

  bool is_bound_ = false;
  bool is_running_ = false;
  DimValues dims_;
  std::vector<BoundStep> steps_;
  std::vector<Address> operands_;
  // Commands that were replaced in a run that the device may not have finished, with their steps.
  std::vector<std::pair<size_t, std::unique_ptr<Command>>> retired_;

  StepObserver* observer_ = nullptr;
  bool is_observed_ = false;  // The run that is being enqueued.

  bool profiling_ = false;
  std::vector<StepTime> times_;
};

}  // namespace thimble
