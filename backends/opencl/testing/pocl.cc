// Points the program that links it at PoCL. What the environment already says is left as it is, so
// `--test_env=OCL_ICD_VENDORS=/etc/OpenCL/vendors` runs a test on the machine's own driver.
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <string>

#include "pocl_paths.h"

namespace {

// What the driver and its compiler keep until the end. The test ICD counts the handles that we
// leak.
constexpr const char* kLeaks =
    "leak:libpocl\nleak:libLLVM\nleak:libclang\nleak:libhwloc\nleak:libOpenCL\n";

// Before the backend's own initialiser, which would look for the system's drivers.
[[gnu::constructor(101)]] void UsePocl() {
  setenv("OCL_ICD_VENDORS", THIMBLE_POCL_LIBRARY, 0);
  // PoCL names its entries by a hash of all that goes into them and writes each by a rename, so
  // tests can share them wherever the sandbox allows it.
  mkdir(THIMBLE_POCL_CACHE, S_IRWXU);
  const char* cache =
      access(THIMBLE_POCL_CACHE, W_OK) == 0 ? THIMBLE_POCL_CACHE : std::getenv("TEST_TMPDIR");
  if (cache != nullptr) setenv("POCL_CACHE_DIR", cache, 0);
  // Our own cache would only add to that.
  setenv("THIMBLE_OPENCL_CACHE", "", 0);
  // For the programs that the test starts.
  if (const char* folder = std::getenv("TEST_TMPDIR")) {
    const std::string file = std::string(folder) + "/pocl_leaks.txt";
    std::ofstream(file) << kLeaks;
    setenv("LSAN_OPTIONS", ("print_suppressions=0:suppressions=" + file).c_str(), 0);
  }
}

}  // namespace

// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" const char* __lsan_default_suppressions() { return kLeaks; }
