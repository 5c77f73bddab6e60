// What devices that compute in the host's memory share: commands that call a Kernel at once.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "backends/device.h"

namespace thimble {

// Whether `call` is for a kernel that joins processes, and so has nothing to do in one alone.
bool IsCollective(const KernelCall& call);
std::unique_ptr<Command> MakeIdleCommand();

class HostQueue : public Queue {
 public:
  virtual absl::StatusOr<std::unique_ptr<Kernel>> Prepare(const KernelCall& call) = 0;

  absl::StatusOr<std::unique_ptr<Command>> CreateCommand(const KernelCall& call) final;
  absl::Status CopyIn(const Tensor& from, Address to) final;
  absl::Status CopyOut(Address from, Tensor& to) final;
  absl::Status Flush() final { return absl::OkStatus(); }
  absl::Status Wait() final { return absl::OkStatus(); }
};

class HostDevice : public Device {
 public:
  // For a caller that runs kernels by itself.
  virtual absl::StatusOr<std::unique_ptr<HostQueue>> CreateQueue(int threads) const = 0;

  absl::StatusOr<std::unique_ptr<Queue>> OpenQueue(const QueueOptions& options) const final {
    return CreateQueue(options.threads);
  }
};

}  // namespace thimble
