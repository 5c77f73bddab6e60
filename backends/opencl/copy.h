// Copies between host memory, buffers and images, through the strides of regions.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "backends/device.h"
#include "backends/opencl/storage.h"
#include "backends/opencl/stream.h"
#include "ir/tensor.h"

namespace thimble::opencl {

// Where the elements of a tensor lie.
struct Elements {
  // The tensor is the host's or OpenCL's, and must outlive the result.
  static Elements Of(const Tensor& tensor);

  Address first;  // In an image, the offset counts the bytes of its rows without gaps.
  Ints strides;   // In bytes, as a region of a dense tensor has them. Empty if dense.
  const DeviceMemory::Object* image = nullptr;
};

// Gives bytes for a copy to pass through, which last until the stream has been waited for. They may
// be the host's if neither side of the copy is.
using Passage = absl::FunctionRef<absl::StatusOr<Address>(int64_t bytes)>;

// At most one side is the host's, whose memory must last until the stream has been waited for. The
// two may overlap.
absl::Status EnqueueCopy(Stream& stream, DType dtype, const Ints& shape, const Elements& from,
                         const Elements& to, Passage passage);

}  // namespace thimble::opencl
