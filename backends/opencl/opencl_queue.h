// The work of one executor on an OpenCL context.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "backends/device.h"
#include "backends/opencl/context.h"
#include "backends/opencl/fault_words.h"
#include "backends/opencl/host_step.h"
#include "backends/opencl/stream.h"

namespace thimble::opencl {

// It keeps the host tensors of its copies alive while they run, and waits for them as it goes.
class ClQueue final : public Queue {
 public:
  ClQueue(std::shared_ptr<const Context> context, int threads);
  ClQueue(const ClQueue&) = delete;
  ClQueue& operator=(const ClQueue&) = delete;
  ~ClQueue() override { stream_.Wait().IgnoreError(); }

  // For the events before and after a run.
  Stream& stream() { return stream_; }

  absl::StatusOr<std::unique_ptr<Command>> CreateCommand(const KernelCall& call) override;
  absl::Status CopyIn(const Tensor& from, Address to) override;
  absl::Status CopyOut(Address from, Tensor& to) override;
  absl::Status Flush() override;
  absl::Status Wait() override;
  void SetProfiling(bool on) override { stream_.SetProfiling(on); }

 private:
  struct Run {
    EventRef done;
    std::vector<Tensor> host_tensors;
  };

  Stream stream_;
  FaultWords faults_;
  HostSteps host_steps_;
  std::vector<Tensor> host_tensors_;  // Of the run that is being enqueued.
  std::deque<Run> runs_;
};

}  // namespace thimble::opencl
