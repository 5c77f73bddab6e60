#include <sched.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <thread>
#include <vector>

#include "absl/strings/str_split.h"
#include "backends/cpu/cgroup.h"
#include "backends/cpu/cpu_device.h"

namespace thimble {
namespace {

// A quota of "max" or -1 means that there is none.
std::optional<int> QuotaOf(const std::filesystem::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::min<int64_t>((quota - 1) / period + 1, kMaxThreads));
}

}  // namespace

std::optional<int> CgroupCores(const std::string& membership_file, const std::string& mount) {
  std::optional<int> least;
  std::ifstream membership(membership_file);
  for (std::string line; std::getline(membership, line);) {
    // ID:CONTROLLERS:PATH, with no controllers under version 2.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const std::vector<std::string> controllers = absl::StrSplit(fields[1], ',');
    if (!fields[1].empty() && std::ranges::count(controllers, "cpu") == 0) continue;
    // In a container the group's own folder may be mounted as the root, which the walk ends at.
    for (auto group = std::filesystem::path(fields[2]).relative_path();;
         group = group.parent_path()) {
      const std::optional<int> quota = QuotaOf(std::filesystem::path(mount) / fields[1] / group);
      if (quota && (!least || *quota < *least)) least = quota;
      if (group.empty()) break;
    }
  }
  return least;
}

int AvailableCores() {
  cpu_set_t allowed;
  const int cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                        ? CPU_COUNT(&allowed)
                        : static_cast<int>(std::thread::hardware_concurrency());
  return std::clamp(cores, 1,
                    CgroupCores("/proc/self/cgroup", "/sys/fs/cgroup").value_or(kMaxThreads));
}

}  // namespace thimble
