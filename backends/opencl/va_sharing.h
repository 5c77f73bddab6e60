// The extension cl_intel_va_api_media_sharing. Its own header needs that of libva, which we do not.
#pragma once

#include <CL/cl.h>

#include <optional>
#include <string_view>

namespace thimble::opencl {

inline constexpr std::string_view kVaExtension = "cl_intel_va_api_media_sharing";
inline constexpr cl_uint kVaDisplay = 0x4094;           // CL_VA_API_DISPLAY_INTEL
inline constexpr cl_uint kVaPreferredDevices = 0x4095;  // CL_PREFERRED_DEVICES_FOR_VA_API_INTEL
inline constexpr cl_uint kVaAllDevices = 0x4096;        // CL_ALL_DEVICES_FOR_VA_API_INTEL
inline constexpr cl_context_properties kVaContextDisplay =
    0x4097;  // CL_CONTEXT_VA_API_DISPLAY_INTEL

using VaSurface = unsigned int;  // VASurfaceID

struct VaFunctions {
  // Nothing if the platform lacks the extension.
  static std::optional<VaFunctions> Of(cl_platform_id platform);

  using Enqueue = cl_int (*)(cl_command_queue, cl_uint, const cl_mem*, cl_uint, const cl_event*,
                             cl_event*);

  cl_int (*get_devices)(cl_platform_id, cl_uint, void*, cl_uint, cl_uint, cl_device_id*, cl_uint*);
  cl_mem (*create_plane)(cl_context, cl_mem_flags, VaSurface*, cl_uint, cl_int*);
  Enqueue acquire;
  Enqueue release;
};

}  // namespace thimble::opencl
