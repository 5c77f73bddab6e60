#include "backends/cpu/padded_input.h"

#include <algorithm>

namespace thimble {

PaddedInput::PaddedInput(const Geometry& geometry, const Operand& x)
    : geometry_(geometry), batch_stride_(x.strides.front()), channel_stride_(x.strides.back()) {
  shape_ = {geometry.batch};
  strides_ = {batch_stride_};
  for (const Geometry::Axis& axis : geometry.axes) {
    is_copy_ = is_copy_ || axis.low > 0 || axis.high > 0;
    shape_.push_back(axis.low + axis.in + axis.high);
    strides_.push_back(axis.in_stride);
  }
  shape_.push_back(geometry.channels);
  strides_.push_back(1);
  is_copy_ = is_copy_ || (geometry.channels > 1 && channel_stride_ != 1);
  if (is_copy_) strides_ = DenseStrides(shape_);
}

OffsetMap PaddedInput::Windows() const {
  Ints sizes = {geometry_.batch};
  Ints strides = {strides_[0]};
  for (const Geometry::Axis& axis : geometry_.axes) {
    strides.push_back(axis.out <= 1 ? 0 : axis.stride * strides_[sizes.size()]);
    sizes.push_back(axis.out);
  }
  return {sizes, strides};
}

OffsetMap PaddedInput::Taps() const {
  Ints sizes;
  Ints strides;
  for (const Geometry::Axis& axis : geometry_.axes) {
    sizes.push_back(axis.window);
    strides.push_back(axis.window == 1 ? 0 : axis.dilation * strides_[sizes.size()]);
  }
  return {sizes, strides};
}

const float* PaddedInput::Get(const CpuContext& context, const float* x, float* scratch) const {
  if (!is_copy_) return x;
  ForRanges(*context.pool, shape_[0] * shape_[1] * shape_[2], strides_[2],
            [&](int64_t begin, int64_t end, int) {
              for (int64_t row = begin; row < end; ++row)
                CopyRow(*context.kernels, row, x, scratch + row * strides_[2]);
            });
  return scratch;
}

void PaddedInput::CopyRow(const KernelTable& kernels, int64_t row, const float* x,
                          float* to) const {
  const auto& [depth, height, width] = geometry_.axes;
  const int64_t channels = geometry_.channels;
  const int64_t n = row / shape_[2] / shape_[1];
  const int64_t d = row / shape_[2] % shape_[1] - depth.low;
  const int64_t h = row % shape_[2] - height.low;
  if (d < 0 || d >= depth.in || h < 0 || h >= height.in) {
    std::fill_n(to, strides_[2], 0.0f);
    return;
  }
  const float* from = x + n * batch_stride_ + d * depth.in_stride + h * height.in_stride;
  to = std::fill_n(to, width.low * channels, 0.0f);
  if (width.in_stride == channels && channel_stride_ == 1) {
    std::copy_n(from, width.in * channels, to);
  } else {
    kernels.copy(sizeof(float), width.in, channels, {from, width.in_stride, channel_stride_},
                 {to, channels});
  }
  std::fill_n(to + width.in * channels, width.high * channels, 0.0f);
}

}  // namespace thimble
