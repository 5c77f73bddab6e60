#include "backends/opencl/discovery.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <set>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "backends/opencl/handles.h"

namespace thimble::opencl {
namespace {

namespace fs = std::filesystem;

std::string Environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::set<fs::path> IcdFiles(const fs::path& folder) {
  std::set<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    if (entry->path().extension() != ".icd") continue;
    if (fs::path file = fs::canonical(*entry, error); !error) files.insert(std::move(file));
  }
  return files;
}

fs::path LoadersOwnFolder() {
  Dl_info loader = {};
  if (dladdr(reinterpret_cast<void*>(&clGetPlatformIDs), &loader) == 0) return {};
  return fs::path(loader.dli_fname).parent_path() / "../etc/OpenCL/vendors";
}

// Before main, where no other thread can be reading the environment.
[[maybe_unused]] const bool kSeesSystemDrivers = (AddVendorFolder("/etc/OpenCL/vendors"), true);

cl_device_type TypeOf(cl_device_id device) {
  return Query<cl_device_type>(clGetDeviceInfo, device, CL_DEVICE_TYPE).value_or(0);
}

// Oclgrind claims to be of every type.
bool IsCpu(cl_device_id device) {
  return (TypeOf(device) & (CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU)) == CL_DEVICE_TYPE_CPU;
}

bool IsGpu(cl_device_id device) { return (TypeOf(device) & CL_DEVICE_TYPE_GPU) != 0; }

std::string DeviceText(cl_device_id device, cl_device_info name) {
  return std::string(absl::StripAsciiWhitespace(QueryText(clGetDeviceInfo, device, name)));
}

}  // namespace

fs::path JoinVendorFolders(const fs::path& system, const fs::path& own, const fs::path& cache) {
  std::set<fs::path> files = IcdFiles(system);
  const size_t of_system = files.size();
  if (of_system == 0) return {};
  files.merge(IcdFiles(own));
  if (files.size() == of_system || cache.empty()) return system;

  std::string names;
  for (const fs::path& file : files) absl::StrAppend(&names, file.native(), "\n");
  fs::path joined = cache / absl::StrCat("vendors-", absl::Hex(std::hash<std::string>()(names)));
  std::error_code ignored;  // What counts is the result, which another process may have made.
  fs::create_directories(joined, ignored);
  int index = 0;
  for (const fs::path& file : files) {
    fs::create_symlink(file, joined / absl::StrCat(index++, ".icd"), ignored);
  }
  return IcdFiles(joined) == files ? joined : system;
}

void AddVendorFolder(const fs::path& system) {
  if (!Environment("OCL_ICD_VENDORS").empty() || !Environment("OPENCL_VENDOR_PATH").empty()) return;
  const fs::path folder = JoinVendorFolders(system, LoadersOwnFolder(), CacheFolder());
  if (!folder.empty()) setenv("OPENCL_VENDOR_PATH", folder.c_str(), 1);
}

fs::path CacheFolder() {
  if (const char* named = std::getenv("THIMBLE_OPENCL_CACHE")) return named;
  if (const fs::path cache = Environment("XDG_CACHE_HOME"); cache.is_absolute()) {
    return cache / "thimble/programs";
  }
  const fs::path home = Environment("HOME");
  return home.empty() ? home : home / ".cache/thimble/programs";
}

std::vector<cl_platform_id> Platforms() {
  cl_uint count = 0;
  if (clGetPlatformIDs(0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
  std::vector<cl_platform_id> platforms(count);
  if (clGetPlatformIDs(count, platforms.data(), nullptr) != CL_SUCCESS) return {};
  return platforms;
}

std::vector<cl_device_id> Devices() {
  std::vector<cl_device_id> all;
  for (cl_platform_id platform : Platforms()) {
    // A driver whose hardware is missing must not hide the others.
    cl_uint count = 0;
    if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) != CL_SUCCESS) continue;
    std::vector<cl_device_id> own(count);
    if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, own.data(), nullptr) == CL_SUCCESS) {
      all.insert(all.end(), own.begin(), own.end());
    }
  }
  std::ranges::stable_partition(all, IsGpu);
  return all;
}

absl::StatusOr<cl_device_id> FindDevice(int index) {
  const std::vector<cl_device_id> devices = Devices();
  if (devices.empty()) {
    return absl::NotFoundError(
        "no OpenCL device was found. Install your GPU's OpenCL driver (on Debian: "
        "intel-opencl-icd, "
        "mesa-opencl-icd or nvidia-opencl-icd), or pocl-opencl-icd to use the CPU. A driver "
        "outside "
        "/etc/OpenCL/vendors needs OCL_ICD_VENDORS set to the folder of its .icd file");
  }
  if (index < 0 || index >= std::ssize(devices)) {
    return absl::NotFoundError(absl::StrCat("there is no device 'opencl:", index,
                                            "'; the last is 'opencl:", devices.size() - 1, "'"));
  }
  return devices[index];
}

std::string DeviceFacts::ToString() const {
  return absl::StrFormat("%s (%s), platform %s, driver %s, %.1f GiB", product, kind, platform,
                         driver, static_cast<double>(memory_bytes) / (1 << 30));
}

DeviceFacts FactsOf(cl_device_id device) {
  const auto platform = Query<cl_platform_id>(clGetDeviceInfo, device, CL_DEVICE_PLATFORM);
  const auto memory = Query<cl_ulong>(clGetDeviceInfo, device, CL_DEVICE_GLOBAL_MEM_SIZE);
  return {
      .platform = platform.ok() ? QueryText(clGetPlatformInfo, *platform, CL_PLATFORM_NAME) : "",
      .product = DeviceText(device, CL_DEVICE_NAME),
      .driver = DeviceText(device, CL_DRIVER_VERSION),
      .version = DeviceText(device, CL_DEVICE_VERSION),
      .kind = IsGpu(device)   ? "GPU"
              : IsCpu(device) ? "CPU"
                              : "accelerator",
      .memory_bytes = static_cast<int64_t>(memory.value_or(0))};
}

absl::StatusOr<DeviceTraits> TraitsOf(cl_device_id device) {
  DeviceTraits traits = {.is_cpu = IsCpu(device)};
  ASSIGN_OR_RETURN(traits.compute_units,
                   Query<cl_uint>(clGetDeviceInfo, device, CL_DEVICE_MAX_COMPUTE_UNITS));
  ASSIGN_OR_RETURN(traits.max_work_group_size,
                   Query<size_t>(clGetDeviceInfo, device, CL_DEVICE_MAX_WORK_GROUP_SIZE));
  ASSIGN_OR_RETURN(auto sizes,
                   QueryList<size_t>(clGetDeviceInfo, device, CL_DEVICE_MAX_WORK_ITEM_SIZES));
  sizes.resize(traits.max_work_item_sizes.size(), 1);
  std::ranges::copy(sizes, traits.max_work_item_sizes.begin());
  ASSIGN_OR_RETURN(traits.local_memory_bytes,
                   Query<cl_ulong>(clGetDeviceInfo, device, CL_DEVICE_LOCAL_MEM_SIZE));
  ASSIGN_OR_RETURN(traits.float_vector_width,
                   Query<cl_uint>(clGetDeviceInfo, device, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT));
  traits.has_doubles = HasExtension(DeviceText(device, CL_DEVICE_EXTENSIONS), "cl_khr_fp64");
  return traits;
}

bool HasExtension(std::string_view extensions, std::string_view name) {
  const std::vector<std::string_view> names = absl::StrSplit(extensions, ' ');
  return std::ranges::count(names, name) > 0;
}

}  // namespace thimble::opencl
