#include "thimble/remote.h"

#include <utility>

#include "backends/remote_device.h"
#include "ir/status.h"
#include "tools/api/executable_state.h"
#include "tools/api/no_throw.h"

namespace thimble {
namespace {

const RemoteStorage* StorageOf(const Tensor& tensor) {
  return dynamic_cast<const RemoteStorage*>(tensor.storage().get());
}

const RemoteDevice& DeviceOf(const RemoteContext& context) {
  return static_cast<const RemoteDevice&>(*context.device());
}

}  // namespace

RemoteTensor::RemoteTensor(Tensor tensor) : Tensor(std::move(tensor)) {}

absl::StatusOr<RemoteTensor> RemoteTensor::From(const Tensor& tensor) {
  if (StorageOf(tensor) == nullptr) return Invalid("the tensor is not remote");
  return RemoteTensor(tensor);
}

std::string RemoteTensor::device_name() const {
  return StorageOf(*this) == nullptr ? "" : StorageOf(*this)->device_name();
}

RemoteParameters RemoteTensor::parameters() const {
  return StorageOf(*this) == nullptr ? RemoteParameters() : StorageOf(*this)->parameters();
}

RemoteContext::RemoteContext(std::shared_ptr<const Device> device) : device_(std::move(device)) {}

absl::StatusOr<RemoteContext> RemoteContext::Default(std::string_view device) {
  ASSIGN_OR_RETURN(auto opened, OpenDevice(device));
  return Of(std::move(opened));
}

absl::StatusOr<RemoteContext> RemoteContext::Of(std::shared_ptr<const Device> device) {
  ASSIGN_OR_RETURN(device, DeviceOrCpu(std::move(device)));
  if (dynamic_cast<const RemoteDevice*>(device.get()) != nullptr) {
    return RemoteContext(std::move(device));
  }
  if (device->target().name() == "cpu") {
    return Unsupported("Not Implemented: remote contexts are not supported by the CPU backend");
  }
  return Unsupported("the device '", device->description(), "' has no context");
}

std::string RemoteContext::device_name() const { return DeviceOf(*this).name(); }
std::string RemoteContext::description() const { return device_->description(); }
RemoteParameters RemoteContext::parameters() const { return DeviceOf(*this).parameters(); }

absl::StatusOr<RemoteTensor> RemoteContext::CreateTensor(DType dtype, Ints shape) const {
  return NoThrow([&]() -> absl::StatusOr<RemoteTensor> {
    ASSIGN_OR_RETURN(const Tensor tensor, device_->Zeros(dtype, std::move(shape)));
    return RemoteTensor::From(tensor);
  });
}

absl::StatusOr<Tensor> RemoteContext::CreateHostTensor(DType dtype, Ints shape) const {
  return NoThrow([&]() -> absl::StatusOr<Tensor> {
    RETURN_IF_ERROR(CheckShape(ToShape(shape)));
    ASSIGN_OR_RETURN(auto pinned,
                     DeviceOf(*this).AllocatePinned(ByteSize(dtype, ElementCount(shape))));
    return Tensor::In(dtype, std::move(shape), std::move(pinned));
  });
}

}  // namespace thimble
