// Winograd's method for a convolution, and for its input's gradient, which is a convolution of dy
// with the filters turned round and their two kinds of channel swapped.
//
// Transformed, the input is 2.25 times and the filters 4 times their size. Only the smaller of the
// two is kept in memory for all threads; each task transforms its own block of the other,
// multiplies and transforms back while all that is in its cache.
#include <array>

#include "backends/cpu/denormals.h"
#include "backends/cpu/epilogue.h"
#include "backends/cpu/winograd.h"

namespace thimble {
namespace winograd {
namespace {

// A task's own blocks take about half of a 1 MiB L2. The tiles are a multiple of every instruction
// set's tile height.
constexpr int64_t kOwnTiles = 24;
constexpr int64_t kOwnDepth = 64;
constexpr int64_t kSharedTiles = 64;
constexpr int64_t kMaxDepth = 256;
constexpr int64_t kMaxColumns = 32;
// Larger transformed filters are never kept whole.
constexpr int64_t kMaxSharedFloats = 2560 * 1024;

constexpr std::array<float, kMaxDepth> kZeros = {};

class Conv final : public Kernel {
 public:
  Conv(const CpuContext& context, const KernelCall& call, const Geometry& geometry,
       bool is_input_grad)
      : context_(context),
        is_input_grad_(is_input_grad),
        tiles_(call.outputs[0]),
        in_(call.inputs[0], Padding(geometry.axes[1]), Padding(geometry.axes[2])),
        out_(call.outputs[0]),
        epilogue_(*context.kernels, call, /*in_registers=*/false) {
    const int64_t threads = context.pool->threads();
    shares_filters_ = tiles_.count >= 2 * out_.channels &&
                      kPoints * in_.channels * out_.channels <= kMaxSharedFloats;
    block_tiles_ = shares_filters_ ? std::min(kOwnTiles, DivideUp(tiles_.count, threads))
                                   : EvenBlock(tiles_.count, kSharedTiles);
    block_depth_ = EvenBlock(in_.channels, shares_filters_ ? kMaxDepth : kOwnDepth, kPanelWidth);
    block_columns_ = EvenBlock(out_.channels, kMaxColumns, kPanelWidth);
    slices_ = DivideUp(in_.channels, block_depth_);
    column_blocks_ = DivideUp(out_.channels, block_columns_);
    input_stride_ = PointStride(block_tiles_ * block_depth_);
    filter_stride_ = PointStride(block_depth_ * block_columns_);
    product_stride_ = PointStride(block_tiles_ * block_columns_);
  }

  int64_t scratch_bytes() const override {
    return ByteSize(DType::kF32, SharedFloats() + context_.pool->threads() * WorkerFloats());
  }

  absl::Status Run(Operands operands, std::byte* scratch) override {
    if (shares_filters_) {
      RunByTiles(operands, As<float>(scratch));
    } else {
      for (int64_t tile = 0; tile < tiles_.count; tile += block_tiles_)
        RunByColumns(operands, tile, As<float>(scratch));
      // Blocks of columns are too narrow for an epilogue to run quickly.
      ForRanges(*context_.pool, tiles_.count, kTile * kTile * out_.channels,
                [&](int64_t begin, int64_t end, int) { ApplyEpilogue(operands, begin, end); });
    }
    return absl::OkStatus();
  }

 private:
  // Some tiles, and some channels of their results.
  struct Block {
    int64_t tile, tiles, column, columns;
  };

  int64_t Padding(const Geometry::Axis& axis) const {
    return is_input_grad_ ? 2 - axis.low : axis.low;
  }

  // The depth is cut into slices. For each slice and point, the inputs are [tiles][depth] and the
  // filters a packed matrix. For each point, the products are [tiles][columns].
  int64_t InputFloats() const { return slices_ * kPoints * input_stride_; }
  int64_t FilterFloats() const { return kPoints * filter_stride_; }
  int64_t ProductFloats() const { return kPoints * product_stride_; }
  int64_t SharedFloats() const {
    return shares_filters_ ? column_blocks_ * slices_ * FilterFloats() : InputFloats();
  }
  int64_t WorkerFloats() const {
    return ProductFloats() + (shares_filters_ ? InputFloats() : FilterFloats());
  }

  int64_t DepthOf(int64_t slice) const {
    return std::min(block_depth_, in_.channels - slice * block_depth_);
  }
  Block BlockAt(int64_t tile, int64_t column_block) const {
    const int64_t column = column_block * block_columns_;
    return {tile, std::min(block_tiles_, tiles_.count - tile), column,
            std::min(block_columns_, out_.channels - column)};
  }

  void RunByTiles(Operands operands, float* scratch) const {
    ThreadPool& pool = *context_.pool;
    const int64_t parts = column_blocks_ * slices_;
    const auto filters = [&](int64_t part) { return scratch + part % parts * FilterFloats(); };
    pool.Run(parts, [&](int64_t part, int) {
      const ScopedFlushDenormals flush;
      TransformFilters(operands, BlockAt(0, part / slices_), part % slices_, filters(part));
    });
    pool.Run(DivideUp(tiles_.count, block_tiles_), [&](int64_t task, int worker) {
      float* products = scratch + SharedFloats() + worker * WorkerFloats();
      float* inputs = products + ProductFloats();
      const Block all = BlockAt(task * block_tiles_, 0);
      {
        const ScopedFlushDenormals flush;
        for (int64_t i = 0; i < all.tiles; ++i) TransformInput(operands, all.tile, i, inputs);
        for (int64_t part = 0; part < parts; ++part) {
          const Block block = BlockAt(all.tile, part / slices_);
          Multiply(block, part % slices_, inputs, filters(part), products);
          if ((part + 1) % slices_ == 0) TransformProducts(operands, block, products);
        }
      }
      ApplyEpilogue(operands, all.tile, all.tile + all.tiles);
    });
  }

  void RunByColumns(Operands operands, int64_t tile, float* scratch) const {
    ThreadPool& pool = *context_.pool;
    ForRanges(pool, BlockAt(tile, 0).tiles, kPoints * in_.channels,
              [&](int64_t begin, int64_t end, int) {
                const ScopedFlushDenormals flush;
                for (int64_t i = begin; i < end; ++i) TransformInput(operands, tile, i, scratch);
              });
    pool.Run(column_blocks_, [&](int64_t task, int worker) {
      float* products = scratch + SharedFloats() + worker * WorkerFloats();
      float* filters = products + ProductFloats();
      const Block block = BlockAt(tile, task);
      const ScopedFlushDenormals flush;
      for (int64_t slice = 0; slice < slices_; ++slice) {
        TransformFilters(operands, block, slice, filters);
        Multiply(block, slice, scratch, filters, products);
      }
      TransformProducts(operands, block, products);
    });
  }

  // Tile `index` of the block that starts at `first`.
  void TransformInput(Operands operands, int64_t first, int64_t index, float* inputs) const {
    const Tiles::Corner corner = tiles_.At(first + index);
    for (int64_t slice = 0; slice < slices_; ++slice) {
      const float* x = As<float>(operands[0]) + slice * block_depth_;
      const auto from = in_.Pixels<kPatch>(x, corner, kZeros.data());
      const auto to =
          EachPoint(inputs + slice * kPoints * input_stride_ + index * block_depth_, input_stride_);
      context_.kernels->transform_tile({.kind = TileTransform::Kind::kInput,
                                        .from = from.data(),
                                        .to = to.data(),
                                        .panels = DepthOf(slice) / kPanelWidth,
                                        .from_ahead = in_.Ahead()});
    }
  }

  // A square of 16 by 16 filters at a time is first transposed, so that columns lie across lanes.
  void TransformFilters(Operands operands, const Block& block, int64_t slice,
                        float* filters) const {
    const KernelTable& kernels = *context_.kernels;
    alignas(64) float square[kPanelWidth][kTaps][kPanelWidth];
    std::array<const float*, kTaps> taps;
    for (int64_t i = 0; i < kTaps; ++i) taps[i] = square[0][is_input_grad_ ? kTaps - 1 - i : i];
    const float* w = As<float>(operands[1]);
    for (int64_t panel = 0; panel < block.columns; panel += kPanelWidth) {
      for (int64_t k = 0; k < DepthOf(slice); k += kPanelWidth) {
        const int64_t column = block.column + panel;
        const int64_t depth = slice * block_depth_ + k;
        if (is_input_grad_) {
          for (int64_t i = 0; i < kPanelWidth; ++i) {
            kernels.copy(sizeof(float), kTaps, kPanelWidth,
                         {w + ((depth + i) * out_.channels + column) * kTaps, 1, kTaps},
                         {square[i], kPanelWidth});
          }
        } else {
          kernels.copy(sizeof(float), kPanelWidth * kTaps, kPanelWidth,
                       {w + (column * in_.channels + depth) * kTaps, 1, in_.channels * kTaps},
                       {square, kPanelWidth});
        }
        const auto to = EachPoint(filters + panel * block_depth_ + k * kPanelWidth, filter_stride_);
        kernels.transform_tile({.kind = TileTransform::Kind::kFilter,
                                .from = taps.data(),
                                .to = to.data(),
                                .panels = kPanelWidth,
                                .from_stride = kTaps * kPanelWidth});
      }
    }
  }

  void Multiply(const Block& block, int64_t slice, const float* inputs, const float* filters,
                float* products) const {
    std::array<const float*, std::max(kOwnTiles, kSharedTiles)> rows;
    inputs += slice * kPoints * input_stride_;
    for (int64_t i = 0; i < block.tiles; ++i) rows[i] = inputs + i * block_depth_;
    for (int64_t point = 0; point < kPoints; ++point) {
      const int64_t offset = point * input_stride_;
      // What is fetched meanwhile is the next of the shared operand.
      const float* next = shares_filters_ ? filters + (point + 1) * filter_stride_
                                          : inputs + offset + input_stride_;
      context_.kernels->gemm({.rows = std::span(rows).first(block.tiles),
                              .run_offsets = {&offset, 1},
                              .run_length = DepthOf(slice),
                              .panels = filters + point * filter_stride_,
                              .columns = block.columns,
                              .out = products + point * product_stride_,
                              .out_stride = block_columns_,
                              .next_panels = next,
                              .panel_stride = block_depth_ * kPanelWidth,
                              .accumulate = slice > 0});
    }
  }

  void TransformProducts(Operands operands, const Block& block, const float* products) const {
    alignas(64) float unwanted[kMaxColumns];
    float* y = As<float>(operands.back()) + block.column;
    for (int64_t i = 0; i < block.tiles; ++i) {
      const auto from = EachPoint(products + i * block_columns_, product_stride_);
      const auto to = out_.Pixels<kTile>(y, tiles_.At(block.tile + i), &unwanted[0]);
      context_.kernels->transform_tile({.kind = TileTransform::Kind::kOutput,
                                        .from = from.data(),
                                        .to = to.data(),
                                        .panels = block.columns / kPanelWidth,
                                        .to_ahead = out_.Ahead()});
    }
  }

  // Neighbouring tiles make runs of pixels, and whole rows of tiles make a single one.
  void ApplyEpilogue(Operands operands, int64_t tile, int64_t end) const {
    while (tile < end) {
      const auto [image, y, x] = tiles_.At(tile);
      const int64_t count = std::min(end - tile, tiles_.across - x / kTile);
      const int64_t width = std::min(count * kTile, out_.width - x);
      const int64_t height = std::min(kTile, out_.height - y);
      const int64_t runs = width == out_.width ? 1 : height;
      for (int64_t i = 0; i < runs; ++i) {
        epilogue_.ApplyRest(operands, (image * out_.height + y + i) * out_.width + x, 0,
                            width * height / runs, out_.channels);
      }
      tile += count;
    }
  }

  CpuContext context_;
  bool is_input_grad_;
  Tiles tiles_;
  Image in_, out_;
  Epilogue epilogue_;
  bool shares_filters_;
  int64_t block_tiles_, block_depth_, block_columns_;
  int64_t slices_, column_blocks_;
  int64_t input_stride_, filter_stride_, product_stride_;  // From one point to the next.
};

}  // namespace
}  // namespace winograd

bool WinogradPays(const KernelCall& call, const Geometry& geometry, const Operand& x,
                  const Operand& y) {
  const auto fits = [](const Operand& image) {
    return image.rank() == 4 && image.shape[3] % kPanelWidth == 0 && image.strides[3] == 1 &&
           ElementCount(image.shape) > 0;
  };
  const auto is_plain = [](const Geometry::Axis& axis) {
    return axis.window == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  if (!fits(x) || !fits(y) || call.attributes.GetInt("groups") != 1 ||
      !is_plain(geometry.axes[1]) || !is_plain(geometry.axes[2])) {
    return false;
  }
  // In multiply-adds of a product. Transforming one value takes about as long as this many, since
  // it passes through L2.
  constexpr double kTransform = 16;
  const auto tiles = static_cast<double>(winograd::Tiles(y).count);
  const auto channels = static_cast<double>(x.shape[3]);
  const auto filters = static_cast<double>(y.shape[3]);
  const double direct = winograd::kTaps * channels * filters *
                        (static_cast<double>(geometry.out_pixels()) + kTransform);
  const double transformed = tiles * (channels + filters) + channels * filters;
  return winograd::kPoints * (tiles * channels * filters + kTransform * transformed) < direct;
}

std::unique_ptr<Kernel> MakeWinogradConv(const CpuContext& context, const KernelCall& call,
                                         const Geometry& geometry, bool is_input_grad) {
  return std::make_unique<winograd::Conv>(context, call, geometry, is_input_grad);
}

}  // namespace thimble
