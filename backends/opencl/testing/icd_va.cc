// cl_intel_va_api_media_sharing over PoCL's images. It holds callers to the extension's rules. Its
// constants are spelled out again here, so that a wrong one in the backend shows.
#include <map>
#include <vector>

#include "backends/opencl/testing/icd_driver.h"

namespace thimble::opencl::icd {
namespace {

constexpr cl_int kInvalidAdapter = -1098;
constexpr cl_int kInvalidSurface = -1099;
constexpr cl_int kAlreadyAcquired = -1100;
constexpr cl_int kNotAcquired = -1101;
constexpr cl_uint kDisplaySource = 0x4094;
constexpr cl_uint kPreferredDevices = 0x4095;
constexpr cl_uint kAllDevices = 0x4096;
constexpr cl_context_properties kDisplayProperty = 0x4097;

struct Plane {
  cl_uint index = 0;
  bool is_acquired = false;
};

struct Objects {
  std::map<cl_context, std::vector<cl_context_properties>> contexts;  // Those with a display.
  std::map<cl_mem, Plane> planes;
};

Objects& Known() {
  static Objects& objects = *new Objects();
  return objects;
}

cl_int GetDevices(cl_platform_id platform, cl_uint source, void* display, cl_uint set, cl_uint room,
                  cl_device_id* devices, cl_uint* count) {
  if (const cl_int code = Admit({"clGetDeviceIDsFromVA_APIMediaAdapterINTEL", display}))
    return code;
  if (source != kDisplaySource || (set != kPreferredDevices && set != kAllDevices))
    return CL_INVALID_VALUE;
  if (const std::scoped_lock lock(Mutex()); display != State().va_display) return kInvalidAdapter;
  return THIMBLE_POCL(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, room, devices, count);
}

cl_context CreateContext(const cl_context_properties* properties, cl_uint count,
                         const cl_device_id* devices,
                         void (*notify)(const char*, const void*, size_t, void*), void* data,
                         cl_int* code) {
  std::vector<cl_context_properties> all;
  std::vector<cl_context_properties> others;
  for (const auto* pair = properties; pair != nullptr && *pair != 0; pair += 2) {
    all.insert(all.end(), pair, pair + 2);
    if (*pair != kDisplayProperty) others.insert(others.end(), pair, pair + 2);
  }
  all.push_back(0);
  others.push_back(0);
  cl_context context = THIMBLE_POCL(clCreateContext)(others.size() > 1 ? others.data() : nullptr,
                                                     count, devices, notify, data, code);
  const std::scoped_lock lock(Mutex());
  Known().contexts.erase(context);
  if (all != others) Known().contexts[context] = all;
  return context;
}

cl_int GetContextInfo(cl_context context, cl_context_info key, size_t room, void* value,
                      size_t* size) {
  if (const std::scoped_lock lock(Mutex());
      key == CL_CONTEXT_PROPERTIES && Known().contexts.contains(context)) {
    const std::vector<cl_context_properties>& all = Known().contexts[context];
    return Answer(all.data(), all.size() * sizeof(all[0]), room, value, size);
  }
  return THIMBLE_POCL(clGetContextInfo)(context, key, room, value, size);
}

cl_mem CreatePlane(cl_context context, cl_mem_flags flags, unsigned* id, cl_uint index,
                   cl_int* code) {
  *code = Admit({"clCreateFromVA_APIMediaSurfaceINTEL", context});
  if (*code != CL_SUCCESS) return nullptr;
  IcdSurface surface;
  if (const std::scoped_lock lock(Mutex()); !Known().contexts.contains(context)) {
    *code = CL_INVALID_CONTEXT;
  } else if (*id >= State().va_surfaces.size() || index > 1) {
    *code = kInvalidSurface;
  } else {
    surface = State().va_surfaces[*id];
  }
  if (*code != CL_SUCCESS) return nullptr;
  // PoCL has no CL_RG, so one wide channel stands in for the two.
  const cl_image_format format = {
      CL_R, static_cast<cl_channel_type>(index == 0 ? CL_UNORM_INT8 : CL_UNORM_INT16)};
  const cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, surface.width >> index,
                               surface.height >> index};
  cl_mem image = THIMBLE_POCL(clCreateImage)(context, flags | CL_MEM_COPY_HOST_PTR, &format, &shape,
                                             (index == 0 ? surface.y : surface.uv).data(), code);
  if (image == nullptr) return nullptr;
  CountReferences(1);
  const std::scoped_lock lock(Mutex());
  Known().planes[image] = {index};
  return image;
}

// A new image may get the address of a plane that is gone.
cl_mem CreateImage(cl_context context, cl_mem_flags flags, const cl_image_format* format,
                   const cl_image_desc* shape, void* data, cl_int* code) {
  cl_mem image = THIMBLE_POCL(clCreateImage)(context, flags, format, shape, data, code);
  const std::scoped_lock lock(Mutex());
  Known().planes.erase(image);
  return image;
}

cl_int GetImageInfo(cl_mem image, cl_image_info key, size_t room, void* value, size_t* size) {
  if (const std::scoped_lock lock(Mutex()); key == CL_IMAGE_FORMAT &&
                                            Known().planes.contains(image) &&
                                            Known().planes[image].index == 1) {
    const cl_image_format format = {CL_RG, CL_UNORM_INT8};
    return Answer(&format, sizeof(format), room, value, size);
  }
  return THIMBLE_POCL(clGetImageInfo)(image, key, room, value, size);
}

template <bool kAcquires>
cl_int HandOver(cl_command_queue queue, cl_uint count, const cl_mem* images, cl_uint waits,
                const cl_event* wait_list, cl_event* event) {
  const char* const name = kAcquires ? "clEnqueueAcquireVA_APIMediaSurfacesINTEL"
                                     : "clEnqueueReleaseVA_APIMediaSurfacesINTEL";
  if (const cl_int code = Admit({name, queue, images[0]})) return code;
  for (cl_uint i = 0; i < count; ++i) {
    const std::scoped_lock lock(Mutex());
    const auto plane = Known().planes.find(images[i]);
    if (plane == Known().planes.end()) return CL_INVALID_MEM_OBJECT;
    if (plane->second.is_acquired == kAcquires) return kAcquires ? kAlreadyAcquired : kNotAcquired;
    plane->second.is_acquired = kAcquires;
  }
  const cl_int code = THIMBLE_POCL(clEnqueueMarkerWithWaitList)(queue, waits, wait_list, event);
  if (code == CL_SUCCESS && event != nullptr) CountReferences(1);
  return code;
}

cl_int CopyImageToBuffer(cl_command_queue queue, cl_mem image, cl_mem buffer, const size_t* origin,
                         const size_t* region, size_t offset, cl_uint waits,
                         const cl_event* wait_list, cl_event* event) {
  if (const std::scoped_lock lock(Mutex());
      Known().planes.contains(image) && !Known().planes[image].is_acquired) {
    return kNotAcquired;
  }
  return THIMBLE_POCL(clEnqueueCopyImageToBuffer)(queue, image, buffer, origin, region, offset,
                                                  waits, wait_list, event);
}

template <typename Function>
void* Untyped(Function* function) {
  return reinterpret_cast<void*>(function);
}

void* GetExtension(cl_platform_id platform, const char* function) {
  const std::string_view name = function;
  if (name == "clGetDeviceIDsFromVA_APIMediaAdapterINTEL") return Untyped(GetDevices);
  if (name == "clCreateFromVA_APIMediaSurfaceINTEL") return Untyped(CreatePlane);
  if (name == "clEnqueueAcquireVA_APIMediaSurfacesINTEL") return Untyped(HandOver<true>);
  if (name == "clEnqueueReleaseVA_APIMediaSurfacesINTEL") return Untyped(HandOver<false>);
  return THIMBLE_POCL(clGetExtensionFunctionAddressForPlatform)(platform, function);
}

}  // namespace

void* VaFunction(std::string_view name) {
  if (name == "clCreateContext") return Untyped(CreateContext);
  if (name == "clCreateImage") return Untyped(CreateImage);
  if (name == "clEnqueueCopyImageToBuffer") return Untyped(CopyImageToBuffer);
  if (name == "clGetContextInfo") return Untyped(GetContextInfo);
  if (name == "clGetExtensionFunctionAddressForPlatform") return Untyped(GetExtension);
  if (name == "clGetImageInfo") return Untyped(GetImageInfo);
  return nullptr;
}

}  // namespace thimble::opencl::icd
