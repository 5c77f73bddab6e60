// Winograd's method for a convolution, and for its input's gradient, which is a convolution of dy
// with the filters turned round and their two kinds of channel swapped.
//
// Transformed, the input is 2.25 times and the filters 4 times their size. Only the smaller of the
// two is kept in memory for all threads; each task transforms its own block of the other,
// multiplies and transforms back while all that is in its cache. Constant filters are transformed
// at every run too, which is quicker than reading four times their bytes from memory.
#include <array>

#include "backends/cpu/denormals.h"
#include "backends/cpu/epilogue.h"
#include "backends/cpu/winograd.h"
#include "backends/cpu/winograd_filters.h"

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
  Conv(const CpuContext& context, const KernelCall& call, const Geometry& geometry, FilterForm form)
      : context_(context),
        is_input_grad_(form == FilterForm::kAdjoint),
        tiles_(call.outputs[0]),
        in_(call.inputs[0], Padding(geometry.axes[1]), Padding(geometry.axes[2])),
        out_(call.outputs[0]),
        filters_(*context.kernels, call, form),
        epilogue_(*context.kernels, call) {
    const int64_t threads = context.pool->threads();
    shares_filters_ =
        tiles_.count >= out_.channels && kPoints * in_.channels * out_.channels <= kMaxSharedFloats;
    block_tiles_ = shares_filters_
                       ? DivideUp(tiles_.count, RoundUp(DivideUp(tiles_.count, kOwnTiles), threads))
                       : EvenBlock(tiles_.count, kSharedTiles);
    block_depth_ = EvenBlock(in_.channels, shares_filters_ ? kMaxDepth : kOwnDepth, kPanelWidth);
    const bool has_few_columns = !shares_filters_ && out_.channels < threads * kMaxColumns;
    block_columns_ =
        EvenBlock(out_.channels, has_few_columns ? kPanelWidth : kMaxColumns, kPanelWidth);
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
      ForRanges(*context_.pool, epilogue_.has_rest() ? tiles_.count : 0,
                kTile * kTile * out_.channels,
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

  // The depth is cut into slices. For each slice and point, the inputs and the filters are the
  // factors of a TileProduct. For each point, the products are [tiles][columns].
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
          const float* next = filters(part);
          Multiply(block, part % slices_, inputs, filters(part), products, [&](int64_t point) {
            next = point + 1 < kPoints ? next + filter_stride_ : filters(part + 1);
            return std::as_bytes(std::span(next, block_depth_ * block_columns_));
          });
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
        const bool is_last = slice + 1 == slices_;
        const int64_t next_column = block.column + (is_last ? block_columns_ : 0);
        const int64_t next_slice = is_last ? 0 : slice + 1;
        // The points share out the next filters: half a tap of a panel each.
        Multiply(block, slice, scratch, filters, products, [&](int64_t point) {
          const int64_t half = DepthOf(next_slice) / 2;
          const int64_t panel = point / (2 * kTaps) * kPanelWidth;
          if (panel >= block_columns_) return std::span<const std::byte>();
          return filters_.Stretch(operands, next_column + panel, point / 2 % kTaps,
                                  next_slice * block_depth_ + point % 2 * half, half);
        });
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
          EachPoint(inputs + slice * kPoints * input_stride_ + index * kPanelWidth, input_stride_);
      context_.kernels->transform_tile({.kind = TileTransform::Kind::kInput,
                                        .from = from.data(),
                                        .to = to.data(),
                                        .panels = DepthOf(slice) / kPanelWidth,
                                        .to_stride = block_tiles_ * kPanelWidth,
                                        .from_ahead = in_.Ahead()});
    }
  }

  void TransformFilters(Operands operands, const Block& block, int64_t slice,
                        float* filters) const {
    Filters::Square square;
    for (int64_t panel = 0; panel < block.columns; panel += kPanelWidth) {
      for (int64_t k = 0; k < DepthOf(slice); k += kPanelWidth) {
        filters_.Read(operands, block.column + panel, slice * block_depth_ + k, square);
        const auto to = EachPoint(filters + panel * block_depth_ + k * kPanelWidth, filter_stride_);
        context_.kernels->transform_tile({.kind = TileTransform::Kind::kFilter,
                                          .from = square.taps.data(),
                                          .to = to.data(),
                                          .panels = kPanelWidth,
                                          .from_stride = square.stride});
      }
    }
  }

  // `ahead(point)` gives what to fetch during each point's product.
  template <typename Ahead>
  void Multiply(const Block& block, int64_t slice, const float* inputs, const float* filters,
                float* products, const Ahead& ahead) const {
    TileProduct product = {.a_stride = block_tiles_ * kPanelWidth,
                           .b_stride = block_depth_ * kPanelWidth,
                           .depth = DepthOf(slice),
                           .rows = block.tiles,
                           .columns = block.columns,
                           .out_stride = block_columns_,
                           .accumulate = slice > 0};
    for (int64_t point = 0; point < kPoints; ++point) {
      product.a = inputs + (slice * kPoints + point) * input_stride_;
      product.b = filters + point * filter_stride_;
      product.out = products + point * product_stride_;
      product.ahead = ahead(point);
      context_.kernels->multiply_tiles(product);
    }
  }

  void TransformProducts(Operands operands, const Block& block, const float* products) const {
    alignas(64) float unwanted[kMaxColumns];
    float* y = As<float>(operands.back()) + block.column;
    const Finish finish = epilogue_.FinishAt(operands, 0, block.column);
    std::array<const float*, kTile * kTile> residuals;
    for (int64_t i = 0; i < block.tiles; ++i) {
      const Tiles::Corner corner = tiles_.At(block.tile + i);
      const auto from = EachPoint(products + i * block_columns_, product_stride_);
      const auto to = out_.Pixels<kTile>(y, corner, &unwanted[0]);
      if (finish.residual_stride != 0) {
        residuals = out_.Pixels<kTile>(finish.residual, corner, kZeros.data());
      } else {
        residuals.fill(finish.residual);
      }
      const bool is_finite = context_.kernels->transform_tile(
          {.kind = TileTransform::Kind::kOutput,
           .from = from.data(),
           .to = to.data(),
           .panels = block.columns / kPanelWidth,
           .to_ahead = out_.Ahead(),
           .finish = finish,
           .residuals = finish.residual != nullptr ? residuals.data() : nullptr});
      if (!is_finite) ComputeDirectly(operands, block, corner);
    }
  }

  // The transforms would spread an infinity or NaN over its whole tile.
  void ComputeDirectly(Operands operands, const Block& block, Tiles::Corner corner) const {
    const KernelTable& kernels = *context_.kernels;
    static constexpr int64_t kOneRun = 0;
    alignas(64) float sums[kTile * kTile][kMaxColumns] = {};
    alignas(64) float panel[kPanelWidth * kPanelWidth];
    std::array<const float*, kTile * kTile> rows;
    Filters::Square square;
    for (int64_t channel = 0; channel < in_.channels; channel += kPanelWidth) {
      const auto patch =
          in_.Pixels<kPatch, const float>(As<float>(operands[0]) + channel, corner, kZeros.data());
      for (int64_t column = 0; column < block.columns; column += kPanelWidth) {
        filters_.Read(operands, block.column + column, channel, square);
        for (int64_t tap = 0; tap < kTaps; ++tap) {
          kernels.copy(sizeof(float), kPanelWidth, kPanelWidth, {square.taps[tap], square.stride},
                       {panel, kPanelWidth});
          for (int64_t i = 0; i < kTile * kTile; ++i)
            rows[i] = patch[(i / kTile + tap / 3) * kPatch + i % kTile + tap % 3];
          kernels.gemm({.rows = rows,
                        .run_offsets = {&kOneRun, 1},
                        .run_length = kPanelWidth,
                        .panels = panel,
                        .columns = kPanelWidth,
                        .out = &sums[0][column],
                        .out_stride = kMaxColumns,
                        .accumulate = true});
        }
      }
    }
    const int64_t width = std::min(kTile, out_.width - corner.x);
    for (int64_t i = 0; i < std::min(kTile, out_.height - corner.y); ++i) {
      const int64_t pixel = (corner.image * out_.height + corner.y + i) * out_.width + corner.x;
      float* out = As<float>(operands.back()) + pixel * out_.channels + block.column;
      kernels.copy(sizeof(float), width, block.columns, {sums[i * kTile], kMaxColumns},
                   {out, out_.channels});
      // A product of no depth only finishes.
      kernels.gemm({.rows = std::span(rows).first(width),
                    .run_offsets = {&kOneRun, 1},
                    .panels = panel,
                    .columns = block.columns,
                    .out = out,
                    .out_stride = out_.channels,
                    .finish = epilogue_.FinishAt(operands, pixel, block.column),
                    .accumulate = true});
    }
  }

  // Neighbouring tiles make runs of pixels, and whole rows of tiles make a single one.
  void ApplyEpilogue(Operands operands, int64_t tile, int64_t end) const {
    while (epilogue_.has_rest() && tile < end) {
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
  Filters filters_;
  Epilogue epilogue_;
  bool shares_filters_;
  int64_t block_tiles_, block_depth_, block_columns_;
  int64_t slices_, column_blocks_;
  int64_t input_stride_, filter_stride_, product_stride_;  // From one point to the next.
};

}  // namespace
}  // namespace winograd

bool WinogradPays(const KernelCall& call, const Geometry& geometry, const Operand& x,
                  const Operand& y, bool is_packed) {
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
  // A packed filter needs no transposing.
  constexpr double kPackedFilter = 5;
  const auto tiles = static_cast<double>(winograd::Tiles(y).count);
  const auto channels = static_cast<double>(x.shape[3]);
  const auto filters = static_cast<double>(y.shape[3]);
  // The direct method too must first arrange filters that are not packed.
  const double arranging = is_packed ? 0 : kTransform;
  const double direct = winograd::kTaps * channels * filters *
                        (static_cast<double>(geometry.out_pixels()) + arranging);
  const double products = (tiles + (is_packed ? kPackedFilter : kTransform)) * channels * filters;
  return winograd::kPoints * (products + kTransform * tiles * (channels + filters)) < direct;
}

std::unique_ptr<Kernel> MakeWinogradConv(const CpuContext& context, const KernelCall& call,
                                         const Geometry& geometry, FilterForm form) {
  return std::make_unique<winograd::Conv>(context, call, geometry, form);
}

}  // namespace thimble
