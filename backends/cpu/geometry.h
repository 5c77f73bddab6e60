// The sizes of a convolution or a pool over [N, spatial..., C], always with three spatial axes.
#pragma once

#include <array>
#include <cstdint>

#include "absl/types/span.h"
#include "backends/device.h"

namespace thimble {

inline constexpr int kMaxSpatialRank = 3;

struct Geometry {
  struct Axis {
    int64_t in = 1, out = 1;
    int64_t window = 1, stride = 1, dilation = 1;
    int64_t low = 0, high = 0;
    int64_t in_stride = 0;  // Of the input operand.
  };

  Geometry(const KernelCall& call, absl::Span<const int64_t> window)
      : batch(call.inputs[0].shape.front()), channels(call.inputs[0].shape.back()) {
    const Attributes& attributes = call.attributes;
    for (size_t i = 0; i < window.size(); ++i) {
      axes[axes.size() - window.size() + i] = {call.inputs[0].shape[i + 1],
                                               call.outputs[0].shape[i + 1],
                                               window[i],
                                               attributes.GetInts("strides")[i],
                                               attributes.GetInts("dilations")[i],
                                               attributes.GetDims("low")[i].value(),
                                               attributes.GetDims("high")[i].value(),
                                               call.inputs[0].strides[i + 1]};
    }
  }

  int64_t batch, channels;
  std::array<Axis, kMaxSpatialRank> axes;  // Depth, height and width. Missing ones have size 1.
};

}  // namespace thimble
