// A step that a device cannot do, which the CPU's kernel then does on copies of its operands.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "backends/device.h"
#include "backends/host_device.h"
#include "backends/memory.h"

namespace thimble::opencl {

// The threads and the memory that the host steps of one queue share. Neither exists until a step
// needs it. It outlives its commands, and `queue` outlives it.
class HostSteps {
 public:
  HostSteps(Queue& queue, int threads) : queue_(&queue), threads_(threads) {}

  // Enqueueing it waits for the device, and returns when the result is back there.
  absl::StatusOr<std::unique_ptr<Command>> Make(const KernelCall& call, std::string reason);

 private:
  class Step;

  Queue* queue_;
  int threads_;
  std::unique_ptr<HostDevice> cpu_;
  std::unique_ptr<HostQueue> cpu_queue_;
  std::shared_ptr<HostBlock> memory_;
};

}  // namespace thimble::opencl
