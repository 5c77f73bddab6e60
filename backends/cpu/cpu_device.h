// The CPU backend.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "backends/host_device.h"

namespace thimble {

inline constexpr int kMaxThreads = 1024;

// The instruction sets that this build has kernels for and this CPU runs, best first.
std::vector<std::string> CpuInstructionSets();

// The cores that this process may use, by its affinity mask and its cgroup's quota.
int AvailableCores();

// A CPU device that uses one of CpuInstructionSets(), by default the best.
absl::StatusOr<std::unique_ptr<HostDevice>> OpenCpuDevice(std::string_view instruction_set = {});

}  // namespace thimble
