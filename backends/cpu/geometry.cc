#include "backends/cpu/geometry.h"

#include <algorithm>
#include <numeric>

namespace thimble {

Geometry::Geometry(const Attributes& attributes, const Operand& x, const Operand& y,
                   absl::Span<const int64_t> window)
    : batch(x.shape.front()), channels(x.shape.back()) {
  for (size_t i = 0; i < window.size(); ++i) {
    axes[axes.size() - window.size() + i] = {x.shape[i + 1],
                                             y.shape[i + 1],
                                             window[i],
                                             attributes.GetInts("strides")[i],
                                             attributes.GetInts("dilations")[i],
                                             attributes.GetDims("low")[i].value(),
                                             attributes.GetDims("high")[i].value(),
                                             x.strides[i + 1]};
  }
}

std::vector<Geometry::Phase> Geometry::Axis::Phases() const {
  const int64_t common = std::gcd(stride, dilation);
  std::vector<Phase> phases(std::min(stride, in));
  for (int64_t p = 0; p < std::ssize(phases); ++p) {
    Phase& phase = phases[p];
    phase.inputs = (in - 1 - p) / stride + 1;
    for (int64_t tap = 0; tap < window; ++tap) {
      const int64_t reach = p + low - tap * dilation;
      if (reach % stride != 0) continue;
      ++phase.taps;
      phase.last_tap = tap;
      phase.start = reach / stride;
    }
    if (phase.taps < 2) continue;
    phase.tap_step = stride / common;
    phase.out_step = dilation / common;
  }
  return phases;
}

Geometry::Row Geometry::RowAt(int64_t row) const {
  const auto& [depth, height, width] = axes;
  int64_t in = row / height.out / depth.out * depth.in * height.in * width.in * channels;
  int64_t filter = 0;
  // Leaves out the taps along one outer axis that fall in the padding.
  const auto clip = [&](const Axis& axis, int64_t position, int64_t in_stride,
                        int64_t filter_stride) {
    const int64_t start = position * axis.stride - axis.low;
    const auto [first, end] = TapsInside(start, axis.window, axis.dilation, axis.in);
    if (first < end) {
      in += (start + first * axis.dilation) * in_stride;
      filter += first * filter_stride;
    }
    return WindowRow::Outer{end - first, end - first > 1 ? axis.dilation * in_stride : 0,
                            filter_stride};
  };
  const WindowRow sizes = {
      .tap_stride = channels,
      .depth = clip(depth, row / height.out % depth.out, height.in * width.in * channels,
                    height.window * width.window * channels),
      .height = clip(height, row % height.out, width.in * channels, width.window * channels),
      .width = width.in,
      .channels = channels,
      .window = width.window,
      .stride = width.stride,
      .dilation = width.dilation,
      .low = width.low,
      .out_width = width.out,
      .out_stride = channels};
  return {sizes, in, filter};
}

}  // namespace thimble
