// The kernel harness runs on every instruction set of this machine.
#include "absl/base/no_destructor.h"
#include "backends/cpu/cpu_device.h"
#include "backends/testing/kernel_harness.h"

namespace thimble {

const std::vector<Subject>& Subjects() {
  static const absl::NoDestructor<std::vector<Subject>> subjects([] {
    std::vector<Subject> all;
    for (const std::string& name : CpuInstructionSets()) {
      all.push_back({name, OpenCpuDevice(name).value()});
    }
    return all;
  }());
  return *subjects;
}

}  // namespace thimble
