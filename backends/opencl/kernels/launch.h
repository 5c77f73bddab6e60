// How one step runs on an OpenCL device, as plain data. Making it needs no driver.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "backends/device.h"

namespace thimble::opencl {

// What kernels are tuned by. The defaults are those of a small GPU.
struct DeviceTraits {
  bool is_cpu = false;
  int compute_units = 8;
  int64_t max_work_group_size = 256;
  std::array<int64_t, 3> max_work_item_sizes = {256, 256, 64};
  int64_t local_memory_bytes = 32 << 10;
  int float_vector_width = 1;  // The native one.
  bool has_doubles = false;
};

// Memory for a kernel. It fills two parameters: a __global pointer, and a ulong that counts the
// bytes from there to the start. Several may share a cl_mem, and the start is aligned for its
// elements only.
struct MemoryArgument {
  enum class Kind : uint8_t {
    kOperand,  // Element 0 of operand `index`, where the outputs follow the inputs.
    kScratch,  // Aligned to 64 bytes.
    kFault,    // One int, which the kernel sets to 1 if it meets Launches::fault.
  };

  Kind kind = Kind::kOperand;
  int index = 0;
  int64_t byte_offset = 0;
};

// Bytes are passed by value, as for a vector or a struct.
using Argument = std::variant<MemoryArgument, int32_t, int64_t, float, std::vector<std::byte>>;

struct Launch {
  // A whole OpenCL C 1.2 program. Equal sources are built once, so sizes belong in `arguments`.
  std::string source;
  std::string entry;
  std::vector<Argument> arguments;
  // Each global size is a multiple of the local one, and none is 0.
  std::array<size_t, 3> global = {1, 1, 1};
  std::array<size_t, 3> local = {1, 1, 1};
};

struct Launches {
  std::vector<Launch> launches;  // They run one after another.
  int64_t scratch_bytes = 0;
  std::string fault;  // The error that a kFault argument reports, such as an index out of range.
};

// For a call of a kernel that the OpenCL target chose. An Unimplemented error says why this device
// cannot do it; the CPU backend then accepts the same call. The scratch of a last resort is the
// same on every device.
absl::StatusOr<Launches> PlanLaunches(const KernelCall& call, const DeviceTraits& device);

}  // namespace thimble::opencl
