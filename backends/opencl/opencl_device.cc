#include "backends/opencl/opencl_device.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "backends/opencl/discovery.h"
#include "backends/opencl/kernels/opencl_target.h"
#include "backends/opencl/opencl_queue.h"

namespace thimble::opencl {

const Target& ClDevice::target() const { return OpenClTarget(); }

std::string ClDevice::description() const { return FactsOf(context().device()).ToString(); }

absl::StatusOr<std::unique_ptr<Queue>> ClDevice::OpenQueue(const QueueOptions& options) const {
  return std::make_unique<ClQueue>(named_, options);
}

absl::StatusOr<std::shared_ptr<Storage>> ClDevice::Allocate(
    int64_t bytes, std::shared_ptr<MemoryAccount> account) const {
  return DeviceMemory::Allocate(named_, bytes, std::move(account));
}

absl::StatusOr<std::shared_ptr<Storage>> ClDevice::Part(const std::shared_ptr<Storage>& block,
                                                        int64_t offset, int64_t bytes) const {
  return DeviceMemory::PartOf(std::static_pointer_cast<const DeviceMemory>(block), offset, bytes);
}

absl::StatusOr<std::optional<Address>> ClDevice::Locate(const Tensor& tensor, bool written) const {
  if (!tensor.is_remote()) return std::nullopt;
  const DeviceMemory* memory = DeviceMemory::Of(tensor);
  if (memory == nullptr || !memory->IsIn(context())) {
    return Invalid("it is a remote tensor of another context");
  }
  // Later steps may read what one has written.
  const cl_mem_flags forbidden = CL_MEM_WRITE_ONLY | (written ? CL_MEM_READ_ONLY : 0);
  const DeviceMemory::Object& object = memory->object();
  if (!tensor.is_dense() || object.is_image() || (object.flags & forbidden) != 0)
    return std::nullopt;
  return Address{.block = object.handle.get(), .offset = tensor.byte_offset()};
}

RemoteParameters ClDevice::parameters() const {
  return {{"CONTEXT_TYPE", std::string(context().va() ? "VA_SHARED" : "OCL")},
          {"OCL_CONTEXT", context().handle()},
          {"OCL_QUEUE", context().queue()}};
}

absl::StatusOr<std::shared_ptr<Storage>> ClDevice::AllocatePinned(int64_t bytes) const {
  return opencl::AllocatePinned(named_.context, bytes);
}

int ClDevice::index() const {
  const std::vector<cl_device_id> devices = Devices();
  const auto found = std::ranges::find(devices, context().device());
  return found == devices.end() ? 0 : static_cast<int>(found - devices.begin());
}

std::shared_ptr<const ClDevice> DeviceOf(std::shared_ptr<const Context> context) {
  const std::vector<cl_device_id> devices = Devices();
  const auto found = std::ranges::find(devices, context->device());
  // A sub-device has no number.
  std::string name =
      found == devices.end() ? "opencl" : absl::StrCat("opencl:", found - devices.begin());
  return std::make_shared<const ClDevice>(NamedContext{std::move(context), std::move(name)});
}

absl::StatusOr<std::shared_ptr<const ClDevice>> OpenDevice(int index, DeviceOptions options) {
  ASSIGN_OR_RETURN(cl_device_id device, FindDevice(index));
  ASSIGN_OR_RETURN(auto context, Context::OnDevice(device, std::move(options)));
  return DeviceOf(std::move(context));
}

}  // namespace thimble::opencl
