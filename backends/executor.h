// Runs a program on a device.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "backends/device.h"
#include "backends/program.h"
#include "ir/tensor.h"

namespace thimble {

// What one step took, summed over the profiled runs.
struct StepTime {
  int64_t runs = 0;
  double seconds = 0;
  double flops = 0;
};

// Owns an arena and a queue, and is used by one thread at a time.
class Executor {
 public:
  // If every symbol of the plan has a bound, the arena is allocated here for those bounds.
  static absl::StatusOr<std::unique_ptr<Executor>> Create(std::shared_ptr<const Program> program,
                                                          const Device& device, int threads);

  // `inputs` stand in the order of the plan's signature, and are read in place. The results are
  // views of the arena: the next run overwrites them, but they never dangle. A run whose inputs
  // have the shapes of the run before allocates nothing.
  absl::StatusOr<absl::Span<const Tensor>> Run(absl::Span<const Tensor> inputs);

  // Activations, outputs and scratch, as last placed.
  int64_t arena_bytes() const { return arena_bytes_; }

  // Turning it on clears the times.
  void SetProfiling(bool on);
  // One entry for each step of the plan.
  absl::Span<const StepTime> step_times() const { return times_; }
  // The symbols' values in the last run.
  const DimValues& dims() const { return dims_; }

 private:
  // A place in a buffer, in bytes.
  struct Location {
    int buffer;
    int64_t offset;
  };

  struct BoundStep {
    std::unique_ptr<Kernel> kernel;  // Null if the step's outputs are empty.
    std::vector<Location> operands;
    double flops = 0;
  };

  Executor(std::shared_ptr<const Program> program, std::unique_ptr<Queue> queue);

  bool IsBoundFor(absl::Span<const Tensor> inputs) const;
  absl::Status BindInputs(absl::Span<const Tensor> inputs);
  absl::Status Bind(const DimValues& dims);
  absl::StatusOr<BoundStep> BindStep(size_t index, const DimValues& dims) const;
  absl::Status Reserve(const Ints& sizes);
  absl::Status SetInputs(absl::Span<const Tensor> inputs);
  absl::Status RunStep(size_t index);

  std::shared_ptr<const Program> program_;
  std::unique_ptr<Queue> queue_;

  // These two have an entry for each buffer of the plan, then one for each step's scratch.
  Ints capacities_;
  std::vector<std::byte*> addresses_;
  std::shared_ptr<HostBlock> arena_;
  int64_t arena_bytes_ = 0;

  bool is_bound_ = false;
  DimValues dims_;
  std::vector<Operand> bound_inputs_;
  std::vector<BoundStep> steps_;
  std::vector<Tensor> outputs_;
  std::vector<std::byte*> operands_;

  bool profiling_ = false;
  std::vector<StepTime> times_;
};

}  // namespace thimble
