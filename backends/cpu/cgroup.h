// The processor time that Linux control groups allow this process.
#pragma once

#include <optional>
#include <string>

namespace thimble {

// The tightest quota, in cores rounded up, of the process's cgroup and its ancestors, under version
// 1 or 2. Nothing if there is none. The paths are /proc/self/cgroup and /sys/fs/cgroup, but in
// tests.
std::optional<int> CgroupCores(const std::string& membership_file, const std::string& mount);

}  // namespace thimble
