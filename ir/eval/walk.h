// Visits the elements of strided arrays in row-major order.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "ir/shape.h"

namespace thimble::eval {

// Where an array's elements lie in a tensor: index i is at offset + dot(i, strides).
struct Layout {
  Ints strides;
  int64_t offset = 0;

  static Layout Dense(const Ints& shape) { return {DenseStrides(shape)}; }
  // Of a dense array of `shape` that broadcasts to a shape of `rank` axes.
  static Layout Broadcast(const Ints& shape, int rank);
};

// Elements at offset, offset + stride...
struct Run {
  int64_t offset;
  int64_t stride;
};

// Cuts the indices of `shape` into runs that are as long as the layouts allow, and calls `visit`
// for each, with its place in every layout and its length.
void ForEachRun(const Ints& shape, absl::Span<const Layout> layouts,
                absl::FunctionRef<void(absl::Span<const Run>, int64_t)> visit);

// The offset of each index of `shape`.
Ints Offsets(const Ints& shape, const Layout& layout);

// The stride of every `step`th element along an axis of `count` such elements. A step that is never
// taken may be too large to multiply.
inline int64_t StepStride(int64_t stride, int64_t step, int64_t count) {
  return count > 1 ? stride * step : 0;
}

}  // namespace thimble::eval
