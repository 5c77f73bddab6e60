// Winograd's method for the gradient of a convolution's filters. At each point, it is the product
// of the transformed input and the transformed dy, with the tiles as its depth.
#include <array>

#include "backends/cpu/filter_sums.h"
#include "backends/cpu/winograd.h"

namespace thimble {
namespace winograd {
namespace {

// Each block transforms its operands again, so blocks are as large as a 1 MiB L2 allows.
constexpr int64_t kMaxTiles = 32;
constexpr int64_t kMaxChannels = 64;

constexpr std::array<float, kMaxChannels> kZeroPixel = {};

class FilterGrad final : public Kernel {
 public:
  FilterGrad(const CpuContext& context, const KernelCall& call, const Geometry& geometry)
      : kernels_(context.kernels),
        tiles_(call.inputs[1]),
        x_(call.inputs[0], geometry.axes[1].low, geometry.axes[2].low),
        dy_(call.inputs[1]),
        block_tiles_(EvenBlock(tiles_.count, kMaxTiles)),
        block_channels_(EvenBlock(x_.channels, kMaxChannels, kPanelWidth)),
        block_filters_(EvenBlock(dy_.channels, kMaxChannels, kPanelWidth)),
        x_stride_(PointStride(block_tiles_ * block_channels_)),
        dy_stride_(PointStride(block_tiles_ * block_filters_)),
        product_stride_(PointStride(block_channels_ * block_filters_)),
        sums_(context, call.outputs[0],
              {.channels = block_channels_,
               .filters = block_filters_,
               .steps = tiles_.count,
               .min_steps = 2 * block_tiles_,
               .spare_floats = kPoints * (x_stride_ + dy_stride_ + product_stride_)}) {}

  int64_t scratch_bytes() const override { return sums_.scratch_bytes(); }

  absl::Status Run(Operands operands, std::byte* scratch) override {
    sums_.Run(As<float>(operands[2]), scratch, [&](const FilterSums::Task& task) {
      Sum(As<float>(operands[0]) + task.channel, As<float>(operands[1]) + task.filter, task);
    });
    return absl::OkStatus();
  }

 private:
  void Sum(const float* x, const float* dy, const FilterSums::Task& task) const {
    // For each point, two packed matrices and their product [channels][filters].
    float* inputs = task.spare;
    float* gradients = inputs + kPoints * x_stride_;
    float* products = gradients + kPoints * dy_stride_;
    const int64_t stretch = EvenBlock(task.end - task.begin, block_tiles_);
    for (int64_t tile = task.begin; tile < task.end; tile += stretch) {
      const int64_t count = std::min(stretch, task.end - tile);
      for (int64_t i = 0; i < count; ++i) {
        const Tiles::Corner corner = tiles_.At(tile + i);
        Pack(TileTransform::Kind::kInput, x_.Pixels<kPatch>(x, corner, kZeroPixel.data()).data(),
             task.channels, inputs + i * kPanelWidth, x_stride_, x_.Ahead());
        Pack(TileTransform::Kind::kOutputGrad,
             dy_.Pixels<kTile>(dy, corner, kZeroPixel.data()).data(), task.filters,
             gradients + i * kPanelWidth, dy_stride_, dy_.Ahead());
      }
      for (int64_t point = 0; point < kPoints; ++point) {
        kernels_->multiply_panels({.a = inputs + point * x_stride_,
                                   .b = gradients + point * dy_stride_,
                                   .panel_stride = block_tiles_ * kPanelWidth,
                                   .depth = count,
                                   .rows = task.channels,
                                   .columns = task.filters,
                                   .out = products + point * product_stride_,
                                   .out_stride = block_filters_,
                                   .accumulate = tile > task.begin});
      }
    }
    for (int64_t channel = 0; channel < task.channels; ++channel) {
      const auto from =
          EachPoint<const float>(products + channel * block_filters_, product_stride_);
      std::array<float*, kTaps> to;
      for (int64_t i = 0; i < kTaps; ++i)
        to[i] = task.sums + (channel * kTaps + i) * block_filters_;
      kernels_->transform_tile(
          {TileTransform::Kind::kFilterGrad, from.data(), to.data(), task.filters / kPanelWidth});
    }
  }

  // Transforms one tile into a row of each point's packed matrix.
  void Pack(TileTransform::Kind kind, const float* const* pixels, int64_t channels, float* row,
            int64_t point_stride, int64_t ahead) const {
    kernels_->transform_tile({.kind = kind,
                              .from = pixels,
                              .to = EachPoint(row, point_stride).data(),
                              .panels = channels / kPanelWidth,
                              .to_stride = block_tiles_ * kPanelWidth,
                              .from_ahead = ahead});
  }

  const KernelTable* kernels_;
  Tiles tiles_;
  Image x_, dy_;
  int64_t block_tiles_, block_channels_, block_filters_;
  int64_t x_stride_, dy_stride_, product_stride_;  // From one point to the next.
  FilterSums sums_;
};

}  // namespace
}  // namespace winograd

std::unique_ptr<Kernel> MakeWinogradFilterGrad(const CpuContext& context, const KernelCall& call,
                                               const Geometry& geometry) {
  return std::make_unique<winograd::FilterGrad>(context, call, geometry);
}

}  // namespace thimble
