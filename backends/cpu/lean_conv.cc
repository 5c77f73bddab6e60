// A convolution and its gradients as lean products, which copy neither the padded input nor the
// filters as a whole.
#include <array>
#include <vector>

#include "backends/cpu/lean_gemm.h"

namespace thimble {
namespace {

// Finds the pixel of one image that each tap joins to a pixel of the other.
class TapFinder {
 public:
  struct Pixel {
    int64_t offset;  // Of its image in the operand that is read.
    std::array<int64_t, kMaxSpatialRank> position;
  };

  // It goes from results to the input `read`, or if `backward` from inputs to the result `read`.
  TapFinder(const Geometry& geometry, const Operand& read, bool backward)
      : axes_(geometry.axes), backward_(backward), batch_stride_(read.strides.front()) {
    std::copy_backward(read.strides.begin() + 1, read.strides.end() - 1, strides_.end());
    for (int64_t tap = 0; tap < geometry.taps(); ++tap) {
      auto& shifts = shifts_.emplace_back();
      int64_t rest = tap;
      for (size_t i = axes_.size(); i-- > 0; rest /= axes_[i].window) {
        shifts[i] = rest % axes_[i].window * axes_[i].dilation - axes_[i].low;
      }
    }
  }

  Pixel At(int64_t number) const {
    Pixel pixel = {};
    for (size_t i = axes_.size(); i-- > 0;) {
      const int64_t size = backward_ ? axes_[i].in : axes_[i].out;
      pixel.position[i] = number % size;
      number /= size;
    }
    pixel.offset = number * batch_stride_;
    return pixel;
  }

  // Null if the tap meets no pixel of `image`.
  const float* Find(const float* image, const Pixel& pixel, int64_t tap) const {
    int64_t offset = pixel.offset;
    for (size_t i = 0; i < axes_.size(); ++i) {
      const Geometry::Axis& axis = axes_[i];
      int64_t position = backward_ ? pixel.position[i] - shifts_[tap][i]
                                   : pixel.position[i] * axis.stride + shifts_[tap][i];
      if (backward_ && axis.stride > 1) {
        if (position % axis.stride != 0) return nullptr;
        position /= axis.stride;
      }
      if (position < 0 || position >= (backward_ ? axis.out : axis.in)) return nullptr;
      offset += position * strides_[i];
    }
    return image + offset;
  }

 private:
  std::array<Geometry::Axis, kMaxSpatialRank> axes_;
  bool backward_;
  int64_t batch_stride_;
  std::array<int64_t, kMaxSpatialRank> strides_ = {};
  std::vector<std::array<int64_t, kMaxSpatialRank>> shifts_;
};

// The rows are the result's pixels, and the depth goes by tap and then by channel. For the input's
// gradient, the two kinds of channel change places.
class LeanConv final : public LeanGemm {
 public:
  LeanConv(const CpuContext& context, const KernelCall& call, const Geometry& geometry,
           bool is_input_grad, bool is_packed)
      : LeanGemm(context, call, ProblemOf(call, geometry, is_packed)),
        finder_(geometry, call.inputs[0], is_input_grad),
        channels_(call.inputs[0].shape.back() / problem().batches),
        channel_stride_(call.inputs[0].strides.back()),
        depth_stride_(geometry.taps() * (is_input_grad ? problem().columns : 1)),
        column_stride_(geometry.taps() * (is_input_grad ? 1 : channels_)) {}

 private:
  static Problem ProblemOf(const KernelCall& call, const Geometry& geometry, bool is_packed) {
    const int64_t groups = call.attributes.GetInt("groups");
    const Ints& result = call.outputs[0].shape;
    return {.batches = groups,
            .rows = ElementCount(result) / result.back(),
            .depth = geometry.taps() * (call.inputs[0].shape.back() / groups),
            .columns = result.back() / groups,
            .side_by_side = true,
            .is_packed = is_packed};
  }

  // Calls `visit(tap, channels, done)` for each tap of `depth`, where `done` precede it there.
  template <typename Visit>
  void ForEachTap(Stretch depth, const Visit& visit) const {
    int64_t tap = depth.first / channels_;
    int64_t channel = depth.first % channels_;
    for (int64_t done = 0; done < depth.count; ++tap, channel = 0) {
      const int64_t count = std::min(channels_ - channel, depth.count - done);
      visit(tap, Stretch{channel, count}, done);
      done += count;
    }
  }

  void CopyA(Operands operands, int64_t group, Stretch rows, Stretch depth,
             float* to) const override {
    for (int64_t row = rows.first; row < rows.end(); ++row, to += depth.count) {
      const TapFinder::Pixel pixel = finder_.At(row);
      ForEachTap(depth, [&](int64_t tap, Stretch channels, int64_t done) {
        const float* from = finder_.Find(As<float>(operands[0]), pixel, tap);
        if (from == nullptr) {
          std::fill_n(to + done, channels.count, 0.0f);
          return;
        }
        from += (group * channels_ + channels.first) * channel_stride_;
        if (channel_stride_ == 1) {
          std::copy_n(from, channels.count, to + done);
        } else {
          for (int64_t i = 0; i < channels.count; ++i) to[done + i] = from[i * channel_stride_];
        }
      });
    }
  }

  void PackB(Operands operands, int64_t group, Stretch depth, Stretch columns,
             float* to) const override {
    const float* filters = As<float>(operands[1]) + group * problem().depth * problem().columns +
                           columns.first * column_stride_;
    ForEachTap(depth, [&](int64_t tap, Stretch channels, int64_t done) {
      const float* from = filters + tap + channels.first * depth_stride_;
      for (int64_t column = 0; column < columns.count; column += kPanelWidth) {
        kernels().copy(sizeof(float), channels.count, std::min(kPanelWidth, columns.count - column),
                       {from + column * column_stride_, depth_stride_, column_stride_},
                       {to + column * depth.count + done * kPanelWidth, kPanelWidth});
      }
    });
  }

  TapFinder finder_;
  int64_t channels_, channel_stride_;     // Of one group of the first input.
  int64_t depth_stride_, column_stride_;  // In the filters, from channel to channel.
};

// The rows are the filters, the depth is the pixels of dy, and the columns go by channel and then
// by tap.
class LeanFilterGrad final : public LeanGemm {
 public:
  LeanFilterGrad(const CpuContext& context, const KernelCall& call, const Geometry& geometry)
      : LeanGemm(context, call,
                 {.batches = call.attributes.GetInt("groups"),
                  .rows = call.outputs[0].shape[0] / call.attributes.GetInt("groups"),
                  .depth = geometry.out_pixels(),
                  .columns = call.outputs[0].shape[1] * geometry.taps()}),
        finder_(geometry, call.inputs[0], /*backward=*/false),
        taps_(geometry.taps()),
        channels_(call.outputs[0].shape[1]),
        channel_stride_(call.inputs[0].strides.back()) {}

 private:
  void CopyA(Operands operands, int64_t group, Stretch rows, Stretch depth,
             float* to) const override {
    const int64_t filters = problem().batches * problem().rows;
    const float* dy =
        As<float>(operands[1]) + depth.first * filters + group * problem().rows + rows.first;
    kernels().copy(sizeof(float), rows.count, depth.count, {dy, 1, filters}, {to, depth.count});
  }

  void PackB(Operands operands, int64_t group, Stretch depth, Stretch columns,
             float* to) const override {
    for (int64_t k = 0; k < depth.count; ++k) {
      const TapFinder::Pixel pixel = finder_.At(depth.first + k);
      int64_t tap = columns.first % taps_;
      int64_t first_channel = group * channels_ + columns.first / taps_;
      for (int64_t first = 0; first < std::min(taps_, columns.count); ++first) {
        const float* from = finder_.Find(As<float>(operands[0]), pixel, tap);
        for (int64_t i = first, channel = first_channel; i < columns.count; i += taps_, ++channel) {
          to[(i / kPanelWidth * depth.count + k) * kPanelWidth + i % kPanelWidth] =
              from != nullptr ? from[channel * channel_stride_] : 0;
        }
        if (++tap == taps_) {
          tap = 0;
          ++first_channel;
        }
      }
    }
  }

  TapFinder finder_;
  int64_t taps_;
  int64_t channels_, channel_stride_;  // Of one group of the input.
};

}  // namespace

std::unique_ptr<Kernel> MakeLeanConv(const CpuContext& context, const KernelCall& call,
                                     const Geometry& geometry, bool is_packed) {
  return std::make_unique<LeanConv>(context, call, geometry, /*is_input_grad=*/false, is_packed);
}

std::unique_ptr<Kernel> MakeLeanConvInputGrad(const CpuContext& context, const KernelCall& call,
                                              const Geometry& geometry) {
  return std::make_unique<LeanConv>(context, call, geometry, /*is_input_grad=*/true,
                                    /*is_packed=*/false);
}

std::unique_ptr<Kernel> MakeLeanConvFilterGrad(const CpuContext& context, const KernelCall& call,
                                               const Geometry& geometry) {
  return std::make_unique<LeanFilterGrad>(context, call, geometry);
}

}  // namespace thimble
