// The kinds of OpenCL memory that tensors lie in.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "backends/memory.h"
#include "backends/opencl/context.h"
#include "backends/opencl/handles.h"
#include "backends/remote_device.h"
#include "ir/tensor.h"

namespace thimble::opencl {

// A context under the name by which the caller asked for it.
struct NamedContext {
  std::shared_ptr<const Context> context;
  std::string name;
};

// A buffer, or a 2D image, which counts as its pixels' bytes row after row without gaps.
class DeviceMemory final : public RemoteStorage {
 public:
  enum class Kind : uint8_t { kOwnBuffer, kCallersBuffer, kImage, kVaPlane };

  struct Object {
    Kind kind = Kind::kOwnBuffer;
    MemoryRef handle;
    int64_t bytes = 0;
    cl_mem_flags flags = CL_MEM_READ_WRITE;
    // Of an image, in pixels.
    size_t width = 0;
    size_t height = 0;

    bool is_image() const { return kind == Kind::kImage || kind == Kind::kVaPlane; }
  };

  // A zeroed buffer. `account` may be null.
  static absl::StatusOr<std::shared_ptr<Storage>> Allocate(NamedContext owner, int64_t bytes,
                                                           std::shared_ptr<MemoryAccount> account);
  // One whose contents are undefined.
  static absl::StatusOr<std::shared_ptr<DeviceMemory>> Reserve(
      NamedContext owner, int64_t bytes, std::shared_ptr<MemoryAccount> account);
  // A sub-buffer of `whole`, which it keeps alive.
  static absl::StatusOr<std::shared_ptr<Storage>> PartOf(std::shared_ptr<const DeviceMemory> whole,
                                                         int64_t offset, int64_t bytes);
  // Null unless the tensor is remote and OpenCL's.
  static const DeviceMemory* Of(const Tensor& tensor);

  DeviceMemory(NamedContext owner, Object object, std::shared_ptr<MemoryAccount> account = nullptr);

  const Object& object() const { return object_; }
  bool IsIn(const Context& context) const { return owner_.context->handle() == context.handle(); }

  int64_t size() const override { return object_.bytes; }
  absl::StatusOr<std::shared_ptr<Storage>> AllocateAnother(int64_t bytes) const override;
  absl::Status Copy(const Tensor& from, Tensor& to) const override;
  const std::string& device_name() const override { return owner_.name; }
  RemoteParameters parameters() const override;

 private:
  NamedContext owner_;
  std::shared_ptr<const DeviceMemory> whole_;  // Of a sub-buffer.
  Object object_;
  MemoryCharge charge_;
};

// Zeroed host memory that the driver has pinned.
absl::StatusOr<std::shared_ptr<Storage>> AllocatePinned(std::shared_ptr<const Context> context,
                                                        int64_t bytes);

// These retain the caller's object. An image gives [1, height, width, channels] of the type in
// which its channels are stored.
absl::StatusOr<Tensor> TensorOverBuffer(const NamedContext& owner, cl_mem buffer, DType dtype,
                                        Ints shape);
absl::StatusOr<Tensor> TensorOverImage(const NamedContext& owner, cl_mem image);
absl::StatusOr<Tensor> TensorOverVaPlane(const NamedContext& owner, VaSurface surface,
                                         cl_uint plane);

}  // namespace thimble::opencl
