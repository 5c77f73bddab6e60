// Positions over some axes, and the offsets that each has in several tensors at once.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "ir/rounding.h"
#include "ir/shape.h"

namespace thimble::opencl {

// Appends the Divisor of common.cl for a value from 1 to 2^31.
void AppendDivisor(int64_t value, std::vector<uint32_t>& words);

// A kernel counts positions in row-major order, and common.cl turns each into one offset for each
// stream. A stream is a tensor, or any other linear function of the position, such as a coordinate.
class Layout {
 public:
  struct Axis {
    int64_t size;
    Ints strides;  // One for each stream. Those left out at the end are 0.
  };

  // `axes` are outermost first. Those of size 1 are dropped, and neighbours that every stream walks
  // as one are merged. `origin` has the offsets of position 0, or is empty if they are 0.
  Layout(int streams, absl::Span<const Axis> axes, Ints origin = {});

  int streams() const { return static_cast<int>(origin_.size()); }
  int64_t count() const { return count_; }
  // Outermost first. There is at least one.
  const std::vector<Axis>& axes() const { return axes_; }
  const Axis& inner() const { return axes_.back(); }

  // With a position for each `width` neighbours on the inner axis, whose size that must divide.
  Layout InVectors(int width) const;

  // The Layout of common.cl, with room for `capacity` axes.
  std::vector<uint32_t> Words(int capacity) const;

 private:
  std::vector<Axis> axes_;
  Ints origin_;
  int64_t count_ = 1;
};

}  // namespace thimble::opencl
