// Splits the gradient of a convolution's filters among threads.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "backends/cpu/steps.h"

namespace thimble {

// Each element of [M, C / groups, window...] is a sum over many steps, such as pixels. A task sums
// a block of channels and filters. If there are few blocks, several tasks share the steps of each,
// and their sums are added in order.
class FilterSums {
 public:
  struct Blocking {
    int64_t groups = 1;
    int64_t channels, filters;  // The most in a block. `filters` is a multiple of kPanelWidth.
    int64_t steps;
    int64_t min_steps;     // That are worth a task.
    int64_t spare_floats;  // That a task needs for itself; a multiple of kPanelWidth.
  };

  struct Task {
    int64_t group;
    int64_t channel, channels, filter, filters;  // Within the group.
    int64_t begin, end;                          // Of the steps; never empty.
    // To be set: [channels, window..., Blocking::filters]. Columns past `filters` are not read.
    float* sums;
    float* spare;
  };

  FilterSums(const CpuContext& context, const Operand& result, const Blocking& blocking);

  const Blocking& blocking() const { return blocking_; }
  int64_t scratch_bytes() const;
  // Has one task sum each block, if sharing them takes more scratch than this.
  void LimitScratch(int64_t bytes) {
    if (scratch_bytes() > bytes) splits_ = 1;
  }
  // Subnormal numbers count as zero in `sum`.
  void Run(float* result, std::byte* scratch, absl::FunctionRef<void(const Task&)> sum) const;

 private:
  Task BlockAt(int64_t block) const;
  // Moves the sums of a task to their place in the result.
  void Store(const Task& task, float* result) const;

  CpuContext context_;
  Blocking blocking_;
  int64_t channels_, filters_, taps_;  // Of one group.
  int64_t block_floats_, blocks_, splits_;
};

}  // namespace thimble
