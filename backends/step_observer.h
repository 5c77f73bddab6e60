// Lets a dump or a checker see the operands of each step of a run, on any device.
#pragma once

#include <cstddef>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "backends/device.h"
#include "backends/program.h"

namespace thimble {

// A run that is under way. It holds only during the call that it is passed to.
// backends/dump/live_tensor.h reads tensors through it.
struct LiveRun {
  const Program* program;
  const Device* device;
  // A copy that is enqueued here sees what all earlier steps wrote.
  Queue* queue;
  const DimValues* dims;
  // Where each buffer of the plan starts. That of a slow one lies in the slower tier.
  absl::Span<const Address> buffers;
};

// Called by the thread that starts the run. An error ends the run. It must write to no operand.
class StepObserver {
 public:
  virtual ~StepObserver() = default;

  // The graph's inputs can be read. Unless it gives true, nothing else is called for this run.
  virtual absl::StatusOr<bool> BeginRun(const LiveRun& /*run*/) { return true; }
  // These surround each execution of Plan::steps[step] whose outputs are not empty. A step may
  // write over an input, so inputs are read before it. What a transfer or an all_reduce writes is
  // there only after its wait.
  virtual absl::Status BeforeStep(const LiveRun& run, size_t step) = 0;
  virtual absl::Status AfterStep(const LiveRun& run, size_t step) = 0;
  // Also follows a run that has failed, perhaps between BeforeStep and AfterStep.
  virtual absl::Status EndRun() { return absl::OkStatus(); }
};

}  // namespace thimble
