// The OpenCL backend.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "backends/opencl/context.h"
#include "backends/opencl/options.h"
#include "backends/opencl/storage.h"
#include "backends/remote_device.h"

namespace thimble::opencl {

// All its queues put their kernels on the context's one.
class ClDevice final : public RemoteDevice {
 public:
  explicit ClDevice(NamedContext named) : named_(std::move(named)) {}

  const NamedContext& named() const { return named_; }
  const Context& context() const { return *named_.context; }

  const Target& target() const override;
  std::string description() const override;
  absl::StatusOr<std::unique_ptr<Queue>> OpenQueue(const QueueOptions& options) const override;
  int index() const override;
  MemoryTraits memory() const override { return context().memory(); }
  absl::StatusOr<std::shared_ptr<Storage>> Allocate(
      int64_t bytes, std::shared_ptr<MemoryAccount> account) const override;
  absl::StatusOr<std::shared_ptr<Storage>> Part(const std::shared_ptr<Storage>& block,
                                                int64_t offset, int64_t bytes) const override;
  absl::StatusOr<std::optional<Address>> Locate(const Tensor& tensor, bool written) const override;

  const std::string& name() const override { return named_.name; }
  RemoteParameters parameters() const override;
  absl::StatusOr<std::shared_ptr<Storage>> AllocatePinned(int64_t bytes) const override;

 private:
  NamedContext named_;
};

// The device "opencl:N" that `context` is on.
std::shared_ptr<const ClDevice> DeviceOf(std::shared_ptr<const Context> context);

// A new context on the device at `index` of Devices().
absl::StatusOr<std::shared_ptr<const ClDevice>> OpenDevice(int index, DeviceOptions options = {});

}  // namespace thimble::opencl
