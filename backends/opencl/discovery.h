// Finds drivers and their devices.
#pragma once

#include <CL/cl.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "backends/opencl/kernels/launch.h"

namespace thimble::opencl {

// The ICD loader reads one folder of .icd files, once, and conda-forge's takes it from its own
// prefix. Unless the environment names a folder, this has it read `system` as well. It runs for
// /etc/OpenCL/vendors as the program starts, so that the caller's own OpenCL calls profit too.
void AddVendorFolder(const std::filesystem::path& system);

// A folder with the .icd files of both. Empty if `own` will do.
std::filesystem::path JoinVendorFolders(const std::filesystem::path& system,
                                        const std::filesystem::path& own,
                                        const std::filesystem::path& cache);

// $THIMBLE_OPENCL_CACHE, or else thimble/programs in the user's cache. Empty if there is none.
std::filesystem::path CacheFolder();

std::vector<cl_platform_id> Platforms();
// Those of all platforms, with the GPUs first.
std::vector<cl_device_id> Devices();
// The error for an empty list says what to install.
absl::StatusOr<cl_device_id> FindDevice(int index);

struct DeviceFacts {
  std::string platform;
  std::string product;
  std::string driver;
  std::string version;  // Such as "OpenCL 3.0 CUDA".
  std::string_view kind;
  int64_t memory_bytes = 0;

  // One line for people.
  std::string ToString() const;
};

DeviceFacts FactsOf(cl_device_id device);
absl::StatusOr<DeviceTraits> TraitsOf(cl_device_id device);
// `extensions` is a list as OpenCL gives it.
bool HasExtension(std::string_view extensions, std::string_view name);

}  // namespace thimble::opencl
