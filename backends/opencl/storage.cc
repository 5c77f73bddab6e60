#include "backends/opencl/storage.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "backends/opencl/copy.h"
#include "backends/opencl/stream.h"

namespace thimble::opencl {
namespace {

// A buffer that stays mapped, and that no command names: its address is all that transfers see.
class PinnedMemory final : public Storage {
 public:
  PinnedMemory(std::shared_ptr<const Context> context, MemoryRef buffer, void* data, int64_t bytes)
      : context_(std::move(context)), buffer_(std::move(buffer)), data_(data), bytes_(bytes) {}
  PinnedMemory(const PinnedMemory&) = delete;
  PinnedMemory& operator=(const PinnedMemory&) = delete;
  ~PinnedMemory() override {
    clEnqueueUnmapMemObject(context_->side_queue(), buffer_.get(), data_, 0, nullptr, nullptr);
    clFinish(context_->side_queue());
  }

  int64_t size() const override { return bytes_; }
  std::byte* host_data() const override { return static_cast<std::byte*>(data_); }
  absl::StatusOr<std::shared_ptr<Storage>> AllocateAnother(int64_t bytes) const override {
    return AllocatePinned(context_, bytes);
  }
  absl::Status Copy(const Tensor& from, Tensor& to) const override { return to.CopyFrom(from); }

 private:
  std::shared_ptr<const Context> context_;
  MemoryRef buffer_;
  void* data_;
  int64_t bytes_;
};

std::optional<DType> StoredType(cl_channel_type channel) {
  switch (channel) {
    case CL_UNORM_INT8:
    case CL_UNSIGNED_INT8:
      return DType::kU8;
    case CL_SNORM_INT8:
    case CL_SIGNED_INT8:
      return DType::kI8;
    case CL_UNORM_INT16:
    case CL_UNSIGNED_INT16:
      return DType::kU16;
    case CL_SNORM_INT16:
    case CL_SIGNED_INT16:
      return DType::kI16;
    case CL_UNSIGNED_INT32:
      return DType::kU32;
    case CL_SIGNED_INT32:
      return DType::kI32;
    case CL_HALF_FLOAT:
      return DType::kF16;
    case CL_FLOAT:
      return DType::kF32;
    default:
      return std::nullopt;
  }
}

// What the caller's buffers and images have in common.
absl::StatusOr<DeviceMemory::Object> Borrow(const Context& context, cl_mem memory,
                                            DeviceMemory::Kind kind) {
  if (memory == nullptr) return NullHandleError();
  ASSIGN_OR_RETURN(cl_context owner, Query<cl_context>(clGetMemObjectInfo, memory, CL_MEM_CONTEXT));
  if (owner != context.handle()) return Invalid("the cl_mem belongs to another context");
  DeviceMemory::Object object = {kind, MemoryRef::Retain(memory)};
  ASSIGN_OR_RETURN(const auto type,
                   Query<cl_mem_object_type>(clGetMemObjectInfo, memory, CL_MEM_TYPE));
  if (type != (object.is_image() ? CL_MEM_OBJECT_IMAGE2D : CL_MEM_OBJECT_BUFFER)) {
    return Invalid("the cl_mem is not a ", object.is_image() ? "2D image" : "buffer");
  }
  ASSIGN_OR_RETURN(object.flags, Query<cl_mem_flags>(clGetMemObjectInfo, memory, CL_MEM_FLAGS));
  return object;
}

absl::StatusOr<Tensor> OverPixels(const NamedContext& owner, cl_mem image,
                                  DeviceMemory::Kind kind) {
  ASSIGN_OR_RETURN(DeviceMemory::Object object, Borrow(*owner.context, image, kind));
  ASSIGN_OR_RETURN(object.width, Query<size_t>(clGetImageInfo, image, CL_IMAGE_WIDTH));
  ASSIGN_OR_RETURN(object.height, Query<size_t>(clGetImageInfo, image, CL_IMAGE_HEIGHT));
  ASSIGN_OR_RETURN(const int64_t pixel,
                   Query<size_t>(clGetImageInfo, image, CL_IMAGE_ELEMENT_SIZE));
  ASSIGN_OR_RETURN(const auto format,
                   Query<cl_image_format>(clGetImageInfo, image, CL_IMAGE_FORMAT));
  const std::optional<DType> dtype = StoredType(format.image_channel_data_type);
  if (!dtype) return Unsupported("the image packs its channels into parts of a word");
  Ints shape = {1, static_cast<int64_t>(object.height), static_cast<int64_t>(object.width),
                pixel / ByteSize(*dtype)};
  object.bytes = ByteSize(*dtype, ElementCount(shape));
  return Tensor::In(*dtype, std::move(shape),
                    std::make_shared<DeviceMemory>(owner, std::move(object)));
}

}  // namespace

DeviceMemory::DeviceMemory(NamedContext owner, Object object,
                           std::shared_ptr<MemoryAccount> account)
    : owner_(std::move(owner)),
      object_(std::move(object)),
      charge_(object_.bytes, std::move(account)) {}

absl::StatusOr<std::shared_ptr<Storage>> DeviceMemory::Allocate(
    NamedContext owner, int64_t bytes, std::shared_ptr<MemoryAccount> account) {
  ASSIGN_OR_RETURN(auto memory, Reserve(std::move(owner), bytes, std::move(account)));
  // This also makes a driver that allocates lazily fail now, and not in the first run.
  RETURN_IF_ERROR(WithContext(memory->owner_.context->Clear(memory->object_.handle.get(), 0, bytes),
                              absl::StrCat("cannot allocate ", bytes, " bytes")));
  return memory;
}

absl::StatusOr<std::shared_ptr<DeviceMemory>> DeviceMemory::Reserve(
    NamedContext owner, int64_t bytes, std::shared_ptr<MemoryAccount> account) {
  ASSIGN_OR_RETURN(MemoryRef buffer, owner.context->CreateBuffer(bytes));
  return std::make_shared<DeviceMemory>(
      std::move(owner), Object{Kind::kOwnBuffer, std::move(buffer), bytes}, std::move(account));
}

absl::StatusOr<std::shared_ptr<Storage>> DeviceMemory::PartOf(
    std::shared_ptr<const DeviceMemory> whole, int64_t offset, int64_t bytes) {
  const cl_buffer_region region = {static_cast<size_t>(offset), static_cast<size_t>(bytes)};
  ASSIGN_OR_RETURN(MemoryRef handle, MemoryRef::Make("clCreateSubBuffer", clCreateSubBuffer,
                                                     whole->object_.handle.get(), CL_MEM_READ_WRITE,
                                                     CL_BUFFER_CREATE_TYPE_REGION, &region));
  auto part = std::make_shared<DeviceMemory>(whole->owner_,
                                             Object{Kind::kOwnBuffer, std::move(handle), bytes});
  part->whole_ = std::move(whole);
  return part;
}

const DeviceMemory* DeviceMemory::Of(const Tensor& tensor) {
  return dynamic_cast<const DeviceMemory*>(tensor.storage().get());
}

absl::StatusOr<std::shared_ptr<Storage>> DeviceMemory::AllocateAnother(int64_t bytes) const {
  if (object_.kind != Kind::kOwnBuffer) {
    return Invalid("a tensor over ", size(), " bytes of the caller's memory cannot grow to ",
                   bytes);
  }
  return Allocate(owner_, bytes, charge_.account());
}

absl::Status DeviceMemory::Copy(const Tensor& from, Tensor& to) const {
  // A context is made for each queue, and two of them are not ordered.
  if (const DeviceMemory* source = Of(from); from.is_remote() && source != this) {
    if (source == nullptr || !source->IsIn(*owner_.context)) {
      ASSIGN_OR_RETURN(const Tensor staged, from.ToPlain());
      return Copy(staged, to);
    }
    if (source->owner_.context->queue() != owner_.context->queue()) {
      Stream earlier(source->owner_.context);
      RETURN_IF_ERROR(earlier.Flush());
      RETURN_IF_ERROR(earlier.Wait());
    }
  }
  std::vector<std::shared_ptr<DeviceMemory>> passages;
  const auto passage = [&](int64_t bytes) -> absl::StatusOr<Address> {
    ASSIGN_OR_RETURN(auto memory, Reserve(owner_, bytes, charge_.account()));
    return Address{.block = passages.emplace_back(std::move(memory))->object_.handle.get()};
  };
  Stream stream(owner_.context);
  absl::Status status = EnqueueCopy(stream, from.dtype(), from.shape(), Elements::Of(from),
                                    Elements::Of(to), passage);
  status.Update(stream.Wait());
  return status;
}

RemoteParameters DeviceMemory::parameters() const {
  const char* const type = object_.kind == Kind::kVaPlane ? "VA_SURFACE"
                           : object_.is_image()           ? "OCL_IMAGE2D"
                                                          : "OCL_BUFFER";
  return {{"MEM_HANDLE", object_.handle.get()},
          {"OCL_CONTEXT", owner_.context->handle()},
          {"SHARED_MEM_TYPE", std::string(type)}};
}

absl::StatusOr<std::shared_ptr<Storage>> AllocatePinned(std::shared_ptr<const Context> context,
                                                        int64_t bytes) {
  ASSIGN_OR_RETURN(MemoryRef buffer, context->CreateBuffer(bytes, CL_MEM_ALLOC_HOST_PTR));
  cl_int code = CL_SUCCESS;
  void* data =
      clEnqueueMapBuffer(context->side_queue(), buffer.get(), CL_TRUE, CL_MAP_READ | CL_MAP_WRITE,
                         0, std::max<int64_t>(bytes, 1), 0, nullptr, nullptr, &code);
  RETURN_IF_ERROR(Check(code, "clEnqueueMapBuffer"));
  std::fill_n(static_cast<std::byte*>(data), bytes, std::byte());
  return std::make_shared<PinnedMemory>(std::move(context), std::move(buffer), data, bytes);
}

absl::StatusOr<Tensor> TensorOverBuffer(const NamedContext& owner, cl_mem buffer, DType dtype,
                                        Ints shape) {
  ASSIGN_OR_RETURN(DeviceMemory::Object object,
                   Borrow(*owner.context, buffer, DeviceMemory::Kind::kCallersBuffer));
  RETURN_IF_ERROR(CheckShape(ToShape(shape)));
  object.bytes = ByteSize(dtype, ElementCount(shape));
  ASSIGN_OR_RETURN(const size_t held, Query<size_t>(clGetMemObjectInfo, buffer, CL_MEM_SIZE));
  if (std::cmp_less(held, object.bytes)) {
    return Invalid("a tensor ", dtype, ToString(shape), " takes ", object.bytes,
                   " bytes, but the cl_mem holds ", held);
  }
  return Tensor::In(dtype, std::move(shape),
                    std::make_shared<DeviceMemory>(owner, std::move(object)));
}

absl::StatusOr<Tensor> TensorOverImage(const NamedContext& owner, cl_mem image) {
  return OverPixels(owner, image, DeviceMemory::Kind::kImage);
}

absl::StatusOr<Tensor> TensorOverVaPlane(const NamedContext& owner, VaSurface surface,
                                         cl_uint plane) {
  const Context& context = *owner.context;
  if (!context.va()) {
    return absl::FailedPreconditionError("a VA-API surface needs a context made from its display");
  }
  ASSIGN_OR_RETURN(
      const MemoryRef image,
      MemoryRef::Make("clCreateFromVA_APIMediaSurfaceINTEL", context.va()->create_plane,
                      context.handle(), CL_MEM_READ_WRITE, &surface, plane));
  return OverPixels(owner, image.get(), DeviceMemory::Kind::kVaPlane);
}

}  // namespace thimble::opencl
