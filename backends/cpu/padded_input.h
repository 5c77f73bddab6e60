// The input of a convolution, as a matrix product reads it.
#pragma once

#include <cstdint>

#include "backends/cpu/geometry.h"
#include "backends/cpu/steps.h"
#include "backends/cpu/tile_loop.h"

namespace thimble {

// With padding, the input is first copied into zeros. Then every window has the same offsets from
// its first element, and the product needs neither a table for each pixel nor a test for borders.
class PaddedInput {
 public:
  PaddedInput(const Geometry& geometry, const Operand& x);

  // Of [N, depth, height, width, C], as the product reads it.
  const Ints& strides() const { return strides_; }
  // Where each window starts, and where each tap lies in a window.
  OffsetMap Windows() const;
  OffsetMap Taps() const;

  // A multiple of 64.
  int64_t scratch_bytes() const {
    return is_copy_ ? RoundUp(ByteSize(DType::kF32, ElementCount(shape_)), 64) : 0;
  }
  const float* Get(const CpuContext& context, const float* x, float* scratch) const;

 private:
  void CopyRow(const KernelTable& kernels, int64_t row, const float* x, float* to) const;

  Geometry geometry_;
  int64_t batch_stride_, channel_stride_;
  Ints shape_, strides_;
  bool is_copy_ = false;
};

}  // namespace thimble
