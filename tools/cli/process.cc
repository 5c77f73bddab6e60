#include "tools/cli/process.h"

#include <sys/resource.h>

#include <chrono>
#include <ctime>
#include <fstream>
#include <string>

namespace thimble {
namespace {

using Milliseconds = std::chrono::duration<double, std::milli>;

// What happened before static initialisation is counted by its CPU time. The kernel's own start
// time would not do: it is coarse, and under `bazel run` it is that of the Bazel client.
const auto kStart = std::chrono::steady_clock::now() -
                    Milliseconds(1e3 * static_cast<double>(std::clock()) / CLOCKS_PER_SEC);

}  // namespace

double ProcessMilliseconds() {
  return Milliseconds(std::chrono::steady_clock::now() - kStart).count();
}

int64_t PeakResidentBytes() {
  // getrusage is only the fallback, because its peak starts at that of the parent that forked us.
  std::ifstream status("/proc/self/status");
  int64_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:" && status >> kibibytes) return kibibytes * 1024;
  }
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * 1024;
}

}  // namespace thimble
