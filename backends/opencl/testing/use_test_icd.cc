#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

#include "absl/log/check.h"
#include "backends/opencl/testing/test_icd.h"

namespace thimble::opencl {
namespace {

[[gnu::constructor(102)]] void UseTestIcd() {
  const auto library = std::filesystem::absolute("backends/opencl/testing/libforwarding_icd.so");
  setenv("OCL_ICD_VENDORS", library.c_str(), 1);
}

}  // namespace

IcdState& TestIcd() {
  static IcdState* const kState = [] {
    void* library = dlopen(std::getenv("OCL_ICD_VENDORS"), RTLD_NOW);
    CHECK(library != nullptr) << dlerror();
    return reinterpret_cast<IcdState* (*)()>(dlsym(library, "ThimbleTestIcdState"))();
  }();
  return *kState;
}

}  // namespace thimble::opencl
