#include "backends/opencl/program_cache.h"

#include <algorithm>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/strip.h"
#include "backends/opencl/discovery.h"
#include "ir/io/atomic_file.h"
#include "ir/io/file.h"

#define XXH_INLINE_ALL
#include "xxhash.h"

namespace thimble::opencl {
namespace {

// An entry is its key, which starts with this, then the binary's hash, then the binary.
constexpr std::string_view kFormat = "thimble program 1\n";
constexpr size_t kHashDigits = 16;

std::string Hash(std::string_view bytes) {
  return absl::StrCat(absl::Hex(XXH3_64bits(bytes.data(), bytes.size()), absl::kZeroPad16));
}

std::string BuildOptions(cl_device_id device) {
  const auto floats =
      Query<cl_device_fp_config>(clGetDeviceInfo, device, CL_DEVICE_SINGLE_FP_CONFIG).value_or(0);
  // Some drivers print warnings to stderr. Rounding a quotient down needs it to be exact.
  return absl::StrCat("-cl-std=CL1.2 -w", (floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0
                                              ? " -cl-fp32-correctly-rounded-divide-sqrt"
                                              : "");
}

}  // namespace

ProgramCache::ProgramCache(cl_context context, cl_device_id device, std::filesystem::path folder)
    : context_(context),
      device_(device),
      folder_(std::move(folder)),
      options_(BuildOptions(device)) {
  const DeviceFacts facts = FactsOf(device);
  identity_ = absl::StrCat(kFormat, facts.platform, "\n", facts.product, "\n", facts.version, "\n",
                           facts.driver, "\n", options_, "\n");
}

absl::StatusOr<ProgramRef> ProgramCache::Get(const std::string& source) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = programs_.find(source); found != programs_.end()) return found->second;

  const std::string key = absl::StrCat(identity_, source.size(), "\n", source);
  const std::string file = folder_ / absl::StrCat(Hash(key), ".bin");
  if (!folder_.empty()) {
    if (auto loaded = Load(file, key); loaded.ok()) return programs_[source] = *std::move(loaded);
  }
  const char* text = source.c_str();
  ASSIGN_OR_RETURN(ProgramRef program,
                   ProgramRef::Make("clCreateProgramWithSource", clCreateProgramWithSource,
                                    context_, 1, &text, nullptr));
  RETURN_IF_ERROR(Build(program));
  if (!folder_.empty()) Store(program, file, key).IgnoreError();  // It only saves time.
  return programs_[source] = std::move(program);
}

absl::Status ProgramCache::Build(const ProgramRef& program) const {
  const absl::Status status =
      Check(clBuildProgram(program.get(), 1, &device_, options_.c_str(), nullptr, nullptr),
            "clBuildProgram");
  if (status.ok()) return absl::OkStatus();
  return {status.code(), absl::StrCat(status.message(), "; the build log:\n",
                                      QueryText(clGetProgramBuildInfo, program.get(), device_,
                                                CL_PROGRAM_BUILD_LOG))};
}

absl::StatusOr<ProgramRef> ProgramCache::Load(const std::string& file,
                                              const std::string& key) const {
  ASSIGN_OR_RETURN(const std::string entry, ReadFile(file));
  std::string_view rest = entry;
  // Drivers trust a binary, and may crash on one that is damaged.
  if (!absl::ConsumePrefix(&rest, key) || rest.size() <= kHashDigits ||
      rest.substr(0, kHashDigits) != Hash(rest.substr(kHashDigits))) {
    return absl::DataLossError(file);
  }
  const size_t size = rest.size() - kHashDigits;
  const auto* binary = reinterpret_cast<const unsigned char*>(rest.data() + kHashDigits);
  ASSIGN_OR_RETURN(ProgramRef program,
                   ProgramRef::Make("clCreateProgramWithBinary", clCreateProgramWithBinary,
                                    context_, 1, &device_, &size, &binary, nullptr));
  RETURN_IF_ERROR(Build(program));
  return program;
}

absl::Status ProgramCache::Store(const ProgramRef& program, const std::string& file,
                                 const std::string& key) const {
  if (std::error_code error; !std::filesystem::create_directories(folder_, error) && error) {
    return absl::UnavailableError(error.message());
  }
  // A program has a place for a binary on each device of its context.
  ASSIGN_OR_RETURN(const auto devices,
                   QueryList<cl_device_id>(clGetProgramInfo, program.get(), CL_PROGRAM_DEVICES));
  ASSIGN_OR_RETURN(const auto sizes,
                   QueryList<size_t>(clGetProgramInfo, program.get(), CL_PROGRAM_BINARY_SIZES));
  std::vector<std::string> binaries(sizes.size());
  std::vector<char*> places(sizes.size());
  for (size_t i = 0; i < sizes.size(); ++i) {
    binaries[i].resize(sizes[i]);
    places[i] = binaries[i].data();
  }
  RETURN_IF_ERROR(
      Check(clGetProgramInfo(program.get(), CL_PROGRAM_BINARIES, places.size() * sizeof(char*),
                             static_cast<void*>(places.data()), nullptr),
            "clGetProgramInfo"));
  const size_t ours = std::ranges::find(devices, device_) - devices.begin();
  if (ours >= binaries.size() || binaries[ours].empty()) {
    return absl::UnavailableError("the driver gives no binary");
  }
  return WriteFile(file, absl::StrCat(key, Hash(binaries[ours]), binaries[ours]));
}

}  // namespace thimble::opencl
