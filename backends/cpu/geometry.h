// The sizes of a convolution or a pool over [N, spatial..., C], always with three spatial axes.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "backends/cpu/kernels/kernels.h"
#include "backends/device.h"

namespace thimble {

inline constexpr int kMaxSpatialRank = 3;

struct Geometry {
  // The inputs p, p + stride, ... of an axis are all read by the same taps. Taken from `last_tap`
  // downwards, these give the j-th such input to results from `start + j` upwards, some of which
  // may not exist.
  struct Phase {
    int64_t inputs = 0;
    int64_t taps = 0, last_tap = 0, start = 0;
    int64_t tap_step = 1, out_step = 1;
  };

  struct Axis {
    // One for each p below the stride and the input's size.
    std::vector<Phase> Phases() const;

    int64_t in = 1, out = 1;
    int64_t window = 1, stride = 1, dilation = 1;
    int64_t low = 0, high = 0;
    int64_t in_stride = 0;  // Of the input operand.
  };

  // `x` and `y` are shaped like the input and the result of the convolution or pool.
  Geometry(const Attributes& attributes, const Operand& x, const Operand& y,
           absl::Span<const int64_t> window);

  int64_t in_pixels() const { return batch * axes[0].in * axes[1].in * axes[2].in; }
  int64_t out_pixels() const { return batch * axes[0].out * axes[1].out * axes[2].out; }
  int64_t taps() const { return axes[0].window * axes[1].window * axes[2].window; }

  // The window of row `row` of a dense result, over a dense input: all of a WindowRow's sizes, and
  // the offsets for its `in` and `filter`.
  struct Row {
    WindowRow sizes;
    int64_t in, filter;
  };
  Row RowAt(int64_t row) const;

  int64_t batch, channels;
  std::array<Axis, kMaxSpatialRank> axes;  // Depth, height and width. Missing ones have size 1.
};

// Of filters [M, C / groups, window...].
inline absl::Span<const int64_t> WindowOf(const Operand& filters) {
  return absl::MakeConstSpan(filters.shape).subspan(2);
}

}  // namespace thimble
