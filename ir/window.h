// The geometry that conv, pool, unfold and fold share.
#pragma once

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/attributes.h"
#include "ir/shape.h"

namespace thimble {

// A sliding window, with one entry per spatial axis in each field.
struct Window {
  Ints size;
  Ints strides;
  Ints dilations;
  Shape low;   // Padding before the data.
  Shape high;  // Padding after it.

  // Strides and dilations of 1, and no padding.
  static Window Of(Ints size);
  // From a node's attributes. Padding is zero if they name none.
  static Window From(const Attributes& attributes, Ints size);

  int rank() const { return static_cast<int>(size.size()); }
  // The distance from the window's first element to just past its last.
  Dim Extent(int axis) const { return (Dim(size[axis]) - 1) * dilations[axis] + 1; }
  // How many whole windows fit along each axis of the padded `sizes`. Checks every field.
  absl::StatusOr<Shape> Positions(absl::Span<const Dim> sizes) const;
};

}  // namespace thimble
