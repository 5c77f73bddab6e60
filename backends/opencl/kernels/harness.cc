#include "backends/opencl/kernels/harness.h"

#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/log/check.h"
#include "backends/opencl/opencl_device.h"

namespace thimble {

Subject opencl::OpenSubject(std::string name, const std::function<void(DeviceTraits&)>& adjust) {
  const auto shrink = [adjust](DeviceTraits& traits) {
    traits = {.max_work_group_size = 64,
              .max_work_item_sizes = {64, 64, 64},
              .local_memory_bytes = 16 << 10,
              .has_doubles = traits.has_doubles};
    adjust(traits);
  };
  auto device = OpenDevice(0, {.adjust_traits = shrink});
  CHECK_OK(device);
  return {std::move(name), *std::move(device)};
}

const std::vector<Subject>& Subjects() {
  const auto as_cpu = [](opencl::DeviceTraits& traits) {
    traits.is_cpu = true;
    traits.compute_units = 2;
    traits.float_vector_width = 8;
  };
  static const absl::NoDestructor<std::vector<Subject>> subjects(
      {opencl::OpenSubject("OpenCL tuned for a CPU", as_cpu),
       opencl::OpenSubject("OpenCL tuned for a small GPU", [](opencl::DeviceTraits&) {})});
  return *subjects;
}

}  // namespace thimble
