#include "backends/opencl/context.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "backends/opencl/discovery.h"

namespace thimble::opencl {
namespace {

using Properties = std::vector<cl_context_properties>;

absl::StatusOr<ContextRef> CreateContext(cl_device_id device, Properties properties) {
  ASSIGN_OR_RETURN(cl_platform_id platform,
                   Query<cl_platform_id>(clGetDeviceInfo, device, CL_DEVICE_PLATFORM));
  properties.insert(properties.end(),
                    {CL_CONTEXT_PLATFORM, reinterpret_cast<cl_context_properties>(platform), 0});
  return ContextRef::Make("clCreateContext", clCreateContext, properties.data(), 1, &device,
                          nullptr, nullptr);
}

absl::StatusOr<bool> HasVaDisplay(cl_context context) {
  ASSIGN_OR_RETURN(
      const Properties properties,
      QueryList<cl_context_properties>(clGetContextInfo, context, CL_CONTEXT_PROPERTIES));
  for (size_t i = 0; i + 1 < properties.size(); i += 2) {
    if (properties[i] == kVaContextDisplay) return true;
  }
  return false;
}

absl::Status CheckUsable(cl_device_id device) {
  const DeviceFacts facts = FactsOf(device);
  if (facts.version.starts_with("OpenCL 1.0") || facts.version.starts_with("OpenCL 1.1")) {
    return Unsupported(facts.product, " has ", facts.version, ", but OpenCL 1.2 is needed");
  }
  for (const cl_device_info need : {CL_DEVICE_COMPILER_AVAILABLE, CL_DEVICE_ENDIAN_LITTLE}) {
    ASSIGN_OR_RETURN(const cl_bool is_met, Query<cl_bool>(clGetDeviceInfo, device, need));
    if (is_met == CL_FALSE) {
      return Unsupported(facts.product,
                         " cannot be used: it must be little-endian, with a compiler");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status NullHandleError() { return Invalid("user handle is nullptr!"); }

Context::Context(cl_context context, cl_device_id device, DeviceOptions options)
    : handle_(ContextRef::Retain(context)),
      device_(device),
      options_(std::move(options)),
      programs_(context, device, options_.cache_folder) {}

Context::Result Context::Create(cl_context context, cl_device_id device, cl_command_queue queue,
                                DeviceOptions options) {
  RETURN_IF_ERROR(CheckUsable(device));
  std::shared_ptr<Context> made(new Context(context, device, std::move(options)));
  RETURN_IF_ERROR(made->ReadDevice());
  ASSIGN_OR_RETURN(made->queue_, queue != nullptr ? QueueRef::Retain(queue) : made->CreateQueue(0));
  ASSIGN_OR_RETURN(made->side_queue_, made->CreateQueue(0));
  ASSIGN_OR_RETURN(const auto properties,
                   Query<cl_command_queue_properties>(clGetCommandQueueInfo, made->queue(),
                                                      CL_QUEUE_PROPERTIES));
  made->is_out_of_order_ = (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) != 0;
  return made;
}

absl::Status Context::ReadDevice() {
  ASSIGN_OR_RETURN(traits_, TraitsOf(device_));
  if (options_.adjust_traits) options_.adjust_traits(traits_);
  ASSIGN_OR_RETURN(const cl_ulong largest,
                   Query<cl_ulong>(clGetDeviceInfo, device_, CL_DEVICE_MAX_MEM_ALLOC_SIZE));
  ASSIGN_OR_RETURN(const cl_uint alignment_bits,
                   Query<cl_uint>(clGetDeviceInfo, device_, CL_DEVICE_MEM_BASE_ADDR_ALIGN));
  memory_ = {.space = handle(),
             .max_block_bytes =
                 static_cast<int64_t>(std::min<cl_ulong>(largest, options_.max_block_bytes)),
             .alignment = std::max<int64_t>(MemoryTraits().alignment, alignment_bits / 8),
             .block_per_tensor = options_.block_per_tensor};
  ASSIGN_OR_RETURN(const bool has_display, HasVaDisplay(handle()));
  if (has_display) {
    ASSIGN_OR_RETURN(cl_platform_id platform,
                     Query<cl_platform_id>(clGetDeviceInfo, device_, CL_DEVICE_PLATFORM));
    va_ = VaFunctions::Of(platform);
  }
  return absl::OkStatus();
}

Context::Result Context::OnDevice(cl_device_id device, DeviceOptions options) {
  ASSIGN_OR_RETURN(const ContextRef context, CreateContext(device, {}));
  return Create(context.get(), device, nullptr, std::move(options));
}

Context::Result Context::FromHandle(cl_context context, cl_device_id device,
                                    DeviceOptions options) {
  if (context == nullptr) return NullHandleError();
  ASSIGN_OR_RETURN(const auto devices,
                   QueryList<cl_device_id>(clGetContextInfo, context, CL_CONTEXT_DEVICES));
  if (device == nullptr && !devices.empty()) device = devices.front();
  if (std::ranges::count(devices, device) == 0) {
    return Invalid("the cl_device_id is not one of the cl_context's");
  }
  return Create(context, device, nullptr, std::move(options));
}

Context::Result Context::FromQueue(cl_command_queue queue, DeviceOptions options) {
  if (queue == nullptr) return NullHandleError();
  ASSIGN_OR_RETURN(cl_context context,
                   Query<cl_context>(clGetCommandQueueInfo, queue, CL_QUEUE_CONTEXT));
  ASSIGN_OR_RETURN(cl_device_id device,
                   Query<cl_device_id>(clGetCommandQueueInfo, queue, CL_QUEUE_DEVICE));
  return Create(context, device, queue, std::move(options));
}

Context::Result Context::FromVaDisplay(void* display, DeviceOptions options) {
  if (display == nullptr) return NullHandleError();
  absl::Status failure =
      Unsupported("no OpenCL driver here has the extension ", kVaExtension,
                  ", which sharing a VA-API display needs; Intel's GPU driver has it");
  for (const cl_uint set : {kVaPreferredDevices, kVaAllDevices}) {
    for (cl_platform_id platform : Platforms()) {
      const std::optional<VaFunctions> va = VaFunctions::Of(platform);
      if (!va) continue;
      cl_device_id device = nullptr;
      cl_uint count = 0;
      failure = Check(va->get_devices(platform, kVaDisplay, display, set, 1, &device, &count),
                      "clGetDeviceIDsFromVA_APIMediaAdapterINTEL");
      if (!failure.ok()) continue;
      ASSIGN_OR_RETURN(const ContextRef context,
                       CreateContext(device, {kVaContextDisplay,
                                              reinterpret_cast<cl_context_properties>(display)}));
      return Create(context.get(), device, nullptr, std::move(options));
    }
  }
  return failure;
}

absl::StatusOr<QueueRef> Context::CreateQueue(cl_command_queue_properties properties) const {
  return QueueRef::Make("clCreateCommandQueue", clCreateCommandQueue, handle(), device_,
                        properties);
}

absl::StatusOr<MemoryRef> Context::CreateBuffer(int64_t bytes, cl_mem_flags flags) const {
  if (bytes > memory_.max_block_bytes) {
    return absl::ResourceExhaustedError(absl::StrCat("cannot allocate ", bytes,
                                                     " bytes: the device's buffers hold at most ",
                                                     memory_.max_block_bytes));
  }
  // OpenCL has no empty buffer.
  absl::StatusOr<MemoryRef> buffer =
      MemoryRef::Make("clCreateBuffer", clCreateBuffer, handle(), CL_MEM_READ_WRITE | flags,
                      std::max<int64_t>(bytes, 1), nullptr);
  return WithContext(std::move(buffer), absl::StrCat("cannot allocate ", bytes, " bytes"));
}

absl::Status Context::Clear(cl_mem buffer, int64_t offset, int64_t bytes) const {
  if (bytes == 0) return absl::OkStatus();
  // The widest pattern that divides both is the fastest.
  static constexpr std::array<std::byte, 16> kZeros = {};
  const int64_t both = offset | bytes | std::ssize(kZeros);
  cl_event raw = nullptr;
  RETURN_IF_ERROR(Check(clEnqueueFillBuffer(side_queue(), buffer, kZeros.data(), both & -both,
                                            offset, bytes, 0, nullptr, &raw),
                        "clEnqueueFillBuffer"));
  return Await(EventRef::Adopt(raw));
}

}  // namespace thimble::opencl
