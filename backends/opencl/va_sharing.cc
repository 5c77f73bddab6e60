#include "backends/opencl/va_sharing.h"

#include <algorithm>
#include <vector>

#include "backends/opencl/discovery.h"
#include "backends/opencl/handles.h"

namespace thimble::opencl {

std::optional<VaFunctions> VaFunctions::Of(cl_platform_id platform) {
  // A platform lists only what all its devices have, and an address alone proves nothing.
  const bool is_listed = std::ranges::any_of(Devices(), [&](cl_device_id device) {
    return Query<cl_platform_id>(clGetDeviceInfo, device, CL_DEVICE_PLATFORM).value_or(nullptr) ==
               platform &&
           HasExtension(QueryText(clGetDeviceInfo, device, CL_DEVICE_EXTENSIONS), kVaExtension);
  });
  const auto find = [&]<typename Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(clGetExtensionFunctionAddressForPlatform(platform, name));
    return function != nullptr;
  };
  VaFunctions va = {};
  if (is_listed && find(va.get_devices, "clGetDeviceIDsFromVA_APIMediaAdapterINTEL") &&
      find(va.create_plane, "clCreateFromVA_APIMediaSurfaceINTEL") &&
      find(va.acquire, "clEnqueueAcquireVA_APIMediaSurfacesINTEL") &&
      find(va.release, "clEnqueueReleaseVA_APIMediaSurfacesINTEL")) {
    return va;
  }
  return std::nullopt;
}

}  // namespace thimble::opencl
