// The first OpenCL device in the shapes that the everyday tests leave out.
#include "absl/base/no_destructor.h"
#include "absl/log/check.h"
#include "backends/opencl/opencl_device.h"
#include "backends/testing/kernel_harness.h"

namespace thimble {
namespace {

Subject ShapedLike(std::string name, const opencl::DeviceTraits& traits) {
  auto device = opencl::OpenDevice(0, {.adjust_traits = [traits](auto& own) { own = traits; }});
  CHECK_OK(device);
  return {std::move(name), *std::move(device)};
}

opencl::DeviceTraits Cpu(int cores, int64_t local_memory_bytes, int width) {
  return {.is_cpu = true,
          .compute_units = cores,
          .local_memory_bytes = local_memory_bytes,
          .float_vector_width = width};
}

}  // namespace

const std::vector<Subject>& Subjects() {
  static const absl::NoDestructor<std::vector<Subject>> subjects(
      {ShapedLike("a server's CPU", Cpu(64, 256 << 10, 16)),
       ShapedLike("a phone's CPU", Cpu(1, 16 << 10, 4)),
       ShapedLike("a large GPU", {.compute_units = 80, .local_memory_bytes = 48 << 10}),
       ShapedLike("a tiny GPU", {.max_work_group_size = 3, .local_memory_bytes = 2 << 10})});
  return *subjects;
}

}  // namespace thimble
