// The work of one executor on an OpenCL context.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "backends/device.h"
#include "backends/opencl/context.h"
#include "backends/opencl/copy.h"
#include "backends/opencl/fault_words.h"
#include "backends/opencl/host_step.h"
#include "backends/opencl/side_channel.h"
#include "backends/opencl/stream.h"

namespace thimble::opencl {

// As Queue::ScratchBytes. It builds no program.
absl::StatusOr<int64_t> ScratchOn(const KernelCall& call, const DeviceTraits& device);

// It keeps the memory of its copies alive while they run, and waits for them as it goes.
class ClQueue final : public Queue {
 public:
  ClQueue(NamedContext owner, const QueueOptions& options);
  ClQueue(const ClQueue&) = delete;
  ClQueue& operator=(const ClQueue&) = delete;
  ~ClQueue() override;

  // For the events before and after a run.
  Stream& stream() { return stream_; }

  absl::StatusOr<std::unique_ptr<Command>> CreateCommand(const KernelCall& call) override;
  absl::StatusOr<int64_t> ScratchBytes(const KernelCall& call) override;
  absl::Status CopyIn(const Tensor& from, Address to) override;
  absl::Status CopyOut(Address from, Tensor& to) override;
  absl::Status Flush() override;
  absl::Status Wait() override;
  void SetProfiling(bool on) override { stream_.SetProfiling(on); }
  Channel* channel() override { return &channel_; }

 private:
  struct Run {
    EventRef done;
    std::vector<Tensor> held;
  };

  absl::Status Copy(const Tensor& tensor, const Elements& from, const Elements& to);

  NamedContext owner_;
  QueueOptions options_;
  Stream stream_;
  SideChannel channel_;
  FaultWords faults_;
  HostSteps host_steps_;
  std::vector<Tensor> held_;  // Of the run that is being enqueued.
  std::deque<Run> runs_;
};

}  // namespace thimble::opencl
