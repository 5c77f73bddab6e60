// Runs a program on a device.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "backends/arena.h"
#include "backends/calls.h"
#include "backends/device.h"
#include "backends/ports.h"
#include "backends/program.h"
#include "backends/slow_tier.h"
#include "ir/tensor.h"

namespace thimble {

// What one step took, summed over the profiled runs.
struct StepTime {
  int64_t runs = 0;
  double seconds = 0;
  double flops = 0;
};

// Owns an arena and a queue, and is used by one thread at a time.
//
// Inputs and outputs stand in the order of the plan's signature. The device uses them in place if
// it can, and otherwise they are copied. An input that is state is written, and is itself the
// linked output. What a run writes may share no memory with another of its tensors.
class Executor {
 public:
  // `device` must outlive the executor. If every symbol of the plan has a bound, the arena is
  // allocated here for those bounds.
  static absl::StatusOr<std::unique_ptr<Executor>> Create(std::shared_ptr<const Program> program,
                                                          const Device& device, int threads);

  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;

  // The results other than state are plain and the executor's own: the next run overwrites them,
  // but they never dangle. On the CPU, a run whose inputs are dense and have the shapes of the run
  // before allocates nothing.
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
  int64_t arena_bytes() const { return arena_.bytes() + ports_.staging_bytes(); }
  // That of the step's command for the present sizes, if it has one.
  std::string_view host_reason(size_t step) const;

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
  };

  Executor(std::shared_ptr<const Program> program, const Device& device,
           const PlacedWeights& weights, std::unique_ptr<Queue> queue);

  bool IsBoundFor(absl::Span<const Tensor> inputs) const;
  absl::Status BindInputs(absl::Span<const Tensor> inputs);
  absl::Status Bind(const DimValues& dims);
  absl::StatusOr<BoundStep> BindStep(size_t index, const DimValues& dims) const;
  absl::Status Enqueue(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs);
  absl::Status EnqueueStep(size_t index);

  std::shared_ptr<const Program> program_;
  std::shared_ptr<const void> turn_;
  const bool on_host_;
  Arena arena_;  // A slot for each buffer of the plan, then one for each step's scratch.
  Ports ports_;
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

  bool profiling_ = false;
  std::vector<StepTime> times_;
};

}  // namespace thimble
