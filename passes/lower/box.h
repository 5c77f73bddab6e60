// Boxes of tensors, and how to take one out of memory or a file.
#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "ir/constant.h"
#include "ir/shape.h"

namespace thimble {

// The `sizes` elements from `starts` on along each axis. No size is 0.
struct Box {
  Ints starts;
  Ints sizes;

  static Box Whole(const Ints& shape) { return {Ints(shape.size()), shape}; }
  int64_t end(size_t axis) const { return starts[axis] + sizes[axis]; }

  friend bool operator==(const Box&, const Box&) = default;
};

// The smallest box that holds both.
Box Hull(const Box& a, const Box& b);

// The box `wanted` out of `x`, which holds the box `held` of the same tensor.
absl::StatusOr<Tensor> Crop(const Tensor& x, const Box& held, const Box& wanted);

// The most that ReadBox holds beside its result.
inline constexpr int64_t kReadWindowBytes = 64 << 10;

// One read for each run of the box in the constant's source, or for several runs that lie close.
absl::StatusOr<Tensor> ReadBox(const Constant& constant, const Box& box);

}  // namespace thimble
