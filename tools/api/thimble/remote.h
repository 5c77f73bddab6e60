// Contexts and tensors in a device's own memory. docs/opencl.md has a tour.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "backends/remote_parameters.h"  // IWYU pragma: export
#include "thimble/runtime.h"             // IWYU pragma: export

namespace thimble {

// A tensor whose elements the host cannot address. Only a RemoteContext makes one. It goes wherever
// a Tensor does, and From gets it back.
class RemoteTensor : public Tensor {
 public:
  // Refuses a tensor that is not remote. A region of a remote tensor is remote.
  static absl::StatusOr<RemoteTensor> From(const Tensor& tensor);

  // These two are empty once a host tensor has been assigned to it.

  std::string device_name() const;
  // MEM_HANDLE, OCL_CONTEXT and SHARED_MEM_TYPE. The first element lies byte_offset() into the
  // memory, and growing the tensor changes the handle.
  RemoteParameters parameters() const;

 private:
  explicit RemoteTensor(Tensor tensor);
};

// A device's memory and the queue for its work. Copies share them, from any thread, and so do the
// tensors and executables that were made with it.
class RemoteContext {
 public:
  // The one that OpenDevice(device) uses. It is the same for as long as anything holds on to it.
  static absl::StatusOr<RemoteContext> Default(std::string_view device);
  static absl::StatusOr<RemoteContext> Of(std::shared_ptr<const Device> device);

  // Such as "opencl:0", or "GPU:0" if it was asked for by that alias.
  std::string device_name() const;
  // One line for people, as in DeviceInfo.
  std::string description() const;
  // CONTEXT_TYPE, OCL_CONTEXT and OCL_QUEUE.
  RemoteParameters parameters() const;
  // For CompileOptions, LoadOptions and RunnerOptions.
  const std::shared_ptr<const Device>& device() const { return device_; }

  // These give zeros.
  absl::StatusOr<RemoteTensor> CreateTensor(DType dtype, Ints shape) const;
  // A plain tensor in pinned memory, which the device copies from and to at full speed.
  absl::StatusOr<Tensor> CreateHostTensor(DType dtype, Ints shape) const;

 private:
  explicit RemoteContext(std::shared_ptr<const Device> device);

  std::shared_ptr<const Device> device_;
};

}  // namespace thimble
