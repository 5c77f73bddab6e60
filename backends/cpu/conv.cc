// Dense and grouped convolution, as a matrix product that reads each window where it lies.
#include <algorithm>

#include "backends/cpu/blocked_gemm.h"
#include "backends/cpu/geometry.h"
#include "backends/cpu/packing.h"
#include "backends/cpu/steps.h"

namespace thimble {
namespace {

// With padding, the input is first copied into zeros. Then every window has the same offsets from
// its first element, and the product needs neither a table for each pixel nor a test for borders.
class PaddedInput {
 public:
  PaddedInput(const Geometry& geometry, const Operand& x)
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

  // Of [N, depth, height, width, C], as the product reads it.
  const Ints& strides() const { return strides_; }
  int64_t scratch_bytes() const {
    return is_copy_ ? ElementCount(shape_) * ByteSize(DType::kF32) : 0;
  }

  const float* Get(const CpuContext& context, const float* x, float* scratch) const {
    if (!is_copy_) return x;
    ForRanges(*context.pool, shape_[0] * shape_[1] * shape_[2], strides_[2],
              [&](int64_t begin, int64_t end, int) {
                for (int64_t row = begin; row < end; ++row)
                  CopyRow(*context.kernels, row, x, scratch + row * strides_[2]);
              });
    return scratch;
  }

 private:
  void CopyRow(const KernelTable& kernels, int64_t row, const float* x, float* to) const {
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

  Geometry geometry_;
  int64_t batch_stride_, channel_stride_;
  Ints shape_, strides_;
  bool is_copy_ = false;
};

GemmProblem Describe(const Geometry& geometry, const Ints& strides, int64_t filters,
                     int64_t groups) {
  Ints pixels = {geometry.batch};
  Ints pixel_strides = {strides[0]};
  Ints taps;
  Ints tap_strides;
  for (size_t i = 0; i < geometry.axes.size(); ++i) {
    const Geometry::Axis& axis = geometry.axes[i];
    pixels.push_back(axis.out);
    pixel_strides.push_back(axis.out == 1 ? 0 : axis.stride * strides[i + 1]);
    taps.push_back(axis.window);
    tap_strides.push_back(axis.window == 1 ? 0 : axis.dilation * strides[i + 1]);
  }
  // Taps that follow each other in memory make one run.
  const int64_t group_channels = geometry.channels / groups;
  int64_t run_length = group_channels;
  while (!taps.empty() && (taps.back() == 1 || tap_strides.back() == run_length)) {
    run_length *= taps.back();
    taps.pop_back();
    tap_strides.pop_back();
  }
  const OffsetMap runs(taps, tap_strides);
  Ints run_offsets(runs.count());
  for (int64_t i = 0; i < runs.count(); ++i) run_offsets[i] = runs.Offset(i);
  return {.rows = OffsetMap(pixels, pixel_strides),
          .run_offsets = std::move(run_offsets),
          .run_length = run_length,
          .columns = filters / groups,
          .a_batches = OffsetMap({groups}, {group_channels}),
          .b_batches = OffsetMap({groups}, {1}),
          .side_by_side = true};
}

class Conv final : public Kernel {
 public:
  Conv(const CpuContext& context, const KernelCall& call, const Geometry& geometry, int64_t groups,
       bool is_packed)
      : context_(context),
        input_(geometry, call.inputs[0]),
        weights_(context, {std::string(kFilterPacking), {groups}}, call.inputs[1], is_packed),
        gemm_(context, call,
              Describe(geometry, input_.strides(), call.inputs[1].shape[0], groups)) {}

  int64_t scratch_bytes() const override {
    return weights_.scratch_bytes() + input_.scratch_bytes();
  }

  absl::Status Run(Operands operands, std::byte* scratch) override {
    const float* filters = weights_.Get(operands[1], scratch);
    const float* x =
        input_.Get(context_, As<float>(operands[0]), As<float>(scratch + weights_.scratch_bytes()));
    gemm_.Run(x, filters, operands);
    return absl::OkStatus();
  }

 private:
  CpuContext context_;
  PaddedInput input_;
  WeightSource weights_;
  BlockedGemm gemm_;
};

std::unique_ptr<Kernel> Make(const CpuContext& context, const KernelCall& call, bool is_packed) {
  const Geometry geometry(call, absl::MakeConstSpan(call.inputs[1].shape).subspan(2));
  return std::make_unique<Conv>(context, call, geometry, call.attributes.GetInt("groups"),
                                is_packed);
}

}  // namespace

std::unique_ptr<Kernel> MakeConv(const CpuContext& context, const KernelCall& call) {
  return Make(context, call, /*is_packed=*/false);
}

std::unique_ptr<Kernel> MakePackedConv(const CpuContext& context, const KernelCall& call) {
  return Make(context, call, /*is_packed=*/true);
}

}  // namespace thimble
