// Convolution and its gradients, on [N, spatial..., C].
#include <algorithm>
#include <numeric>

#include "backends/opencl/kernels/products/gemm.h"
#include "backends/opencl/kernels/products/steps.h"
#include "backends/opencl/kernels/products/tiling.h"
#include "ir/status.h"

namespace thimble::opencl::products {
namespace {

// The pixels for which an item of a depthwise convolution uses each weight that it loads.
constexpr int64_t kDepthwisePixels = 4;

// The forward convolution, always with three spatial axes.
struct Convolution {
  struct Side {
    int64_t in = 1, out = 1, window = 1, stride = 1, dilation = 1, low = 0;
  };

  bool is_depthwise() const { return IsDepthwise(groups, groups * filters, channels); }
  int64_t taps() const { return sides[0].window * sides[1].window * sides[2].window; }

  int64_t groups, filters, channels;  // The last two are those of one group.
  std::array<Side, kMaxSpatialRank> sides;
};

absl::StatusOr<Convolution> Describe(const Attributes& attributes, const Ints& x, const Ints& w,
                                     const Ints& y) {
  const int64_t groups = attributes.GetInt("groups");
  Convolution conv = {.groups = groups, .filters = w[0] / groups, .channels = w[1]};
  const size_t rank = x.size() - 2;
  for (size_t i = 0; i < rank; ++i) {
    const Convolution::Side side = {.in = x[i + 1],
                                    .out = y[i + 1],
                                    .window = w[i + 2],
                                    .stride = attributes.GetInts("strides")[i],
                                    .dilation = attributes.GetInts("dilations")[i],
                                    .low = attributes.GetDims("low")[i].value()};
    const int64_t padded = side.low + side.in + attributes.GetDims("high")[i].value();
    RETURN_IF_ERROR(CheckExtent(std::max({padded, side.stride, side.dilation})));
    conv.sides[kMaxSpatialRank - rank + i] = side;
  }
  return conv;
}

// Windows over `image`, of which the caller has yet to place the pixels and taps.
Windows Over(const Operand& image, int64_t channels) {
  const Ints strides = BroadcastStrides(image);
  Windows windows = {.batch = image.shape[0],
                     .batch_stride = strides[0],
                     .channels = channels,
                     .channel_stride = image.shape.back() > 1 ? strides.back() : 1};
  const int rank = image.rank() - 2;
  for (int i = 0; i < rank; ++i) {
    windows.sides[kMaxSpatialRank - rank + i] = {image.shape[i + 1], strides[i + 1]};
  }
  return windows;
}

Windows ForwardWindows(const Convolution& conv, const Operand& x) {
  Windows windows = Over(x, conv.channels);
  for (size_t i = 0; i < conv.sides.size(); ++i) {
    const Convolution::Side& side = conv.sides[i];
    Windows::Side& to = windows.sides[i];
    to = {to.extent, to.stride, -side.low, side.out, side.stride, side.window, side.dilation};
  }
  return windows;
}

// Windows times filters. A depthwise one has a group for each channel.
struct Correlation {
  Windows windows;
  int64_t groups;
  int64_t columns;  // Of one group.
  bool is_depthwise;
  IndexMap result_rows;

  int64_t depth() const { return windows.taps() * windows.channels; }
  int64_t group_floats() const {
    return is_depthwise ? depth() : Matrix::PackedFloats(depth(), columns);
  }
};

// Where the filters of a Correlation lie in the call's second input.
struct FilterSource {
  IndexMap rows;  // By tap, then by the windows' channel.
  int64_t group_stride, column_stride;
};

// Arranges them as the compiler does those that are constant.
MemoryArgument AddPacking(Planner& planner, const Correlation& c, const FilterSource& source) {
  const MemoryArgument packed = planner.Reserve(c.groups * c.group_floats());
  const int64_t columns = c.is_depthwise ? c.groups : c.columns;
  const int64_t column_stride = c.is_depthwise ? source.group_stride : source.column_stride;
  const Matrix to = c.is_depthwise ? Matrix{columns} : Matrix::Packed(c.depth());
  // The taps come last, as they do in the source.
  const int64_t channels = c.windows.channels;
  const std::vector<Axis> items = {
      {c.is_depthwise ? 1 : c.groups, {0, 0, source.group_stride, c.group_floats()}},
      {DivideUp(columns, kPanel), {0, kPanel, kPanel * column_stride, to.panel_stride}},
      {channels, {1, 0, 0, to.row_stride}},
      {c.windows.taps(), {channels, 0, 0, channels * to.row_stride}}};
  planner.AddItems(Count(items),
                   {.kernel = "pack_filters",
                    .arguments = {OperandAt(1), packed, ByValue(IndexMap(items)), Int(Count(items)),
                                  ByValue(source.rows), Int(columns), Int(column_stride)}});
  return packed;
}

void AddDepthwise(Planner planner, const Correlation& c, const MemoryArgument& filters,
                  const Result& result) {
  // A CPU's item sweeps the channels, which on a GPU are its neighbours' work.
  const bool is_cpu = planner.device().is_cpu;
  const std::vector<Axis> items = {Shares(c.windows.pixels(), kDepthwisePixels, 0),
                                   Shares(c.groups, is_cpu ? c.groups : planner.width(), 1)};
  planner.AddItems(Count(items),
                   {.kernel = "depthwise",
                    .macros = {{"PIXELS", kDepthwisePixels}, {"IS_CPU", is_cpu}},
                    .arguments = {OperandAt(0), c.windows.argument(), filters,
                                  ByValue(IndexMap(items)), Int(Count(items)),
                                  ByValue(c.result_rows), Int(c.windows.pixels()), Int(c.groups)},
                    .result = &result});
}

// The image is the call's first input. Without a `source`, its second is packed already.
absl::Status AddCorrelation(Planner planner, const KernelCall& call, const Correlation& c,
                            const FilterSource* source) {
  RETURN_IF_ERROR(CheckExtent(c.groups * c.group_floats()));
  const MemoryArgument filters = source ? AddPacking(planner, c, *source) : OperandAt(1);
  if (c.is_depthwise) {
    AddDepthwise(planner, c, filters, Result::Of(call));
    return absl::OkStatus();
  }
  const int64_t group_stride = c.windows.channels * c.windows.channel_stride;
  AddGemm(planner, {.rows = c.windows.pixels(),
                    .columns = c.columns,
                    .depth = c.depth(),
                    .a = OperandAt(0),
                    .b = filters,
                    .b_layout = Matrix::Packed(c.depth()),
                    .windows = c.windows,
                    .batches = {{c.groups, {group_stride, c.group_floats(), 0, c.columns}}},
                    .result_rows = c.result_rows,
                    .result = Result::Of(call)});
  return absl::OkStatus();
}

// The taps that reach the positions `phase`, `phase + stride` and so on of the input.
struct PhaseTaps {
  int64_t first = 0, step = 1, count = 0;
};

PhaseTaps TapsOfPhase(const Convolution::Side& side, int64_t phase) {
  const int64_t step = side.stride / std::gcd(side.stride, side.dilation);
  for (int64_t tap = 0; tap < std::min(step, side.window); ++tap) {
    if ((phase + side.low - tap * side.dilation) % side.stride == 0) {
      return {tap, step, DivideUp(side.window - tap, step)};
    }
  }
  return {};
}

// The positions of one phase all see the same taps, at consecutive positions of dy. So each phase
// is a convolution with a stride of 1, and nothing is multiplied by the zeros between dy's
// elements.
absl::Status AddPhase(const Planner& planner, const KernelCall& call, const Convolution& conv,
                      const std::array<int64_t, kMaxSpatialRank>& phases) {
  Windows windows = Over(call.inputs[0], conv.filters);
  std::vector<Axis> rows(kMaxSpatialRank + 1);
  std::vector<Axis> taps(kMaxSpatialRank + 1);
  int64_t first_row = 0, row_stride = 1;
  int64_t first_tap = 0, tap_stride = 1;
  for (int i = kMaxSpatialRank - 1; i >= 0; --i) {
    const Convolution::Side& side = conv.sides[i];
    const PhaseTaps seen = TapsOfPhase(side, phases[i]);
    Windows::Side& to = windows.sides[i];
    to.first = (phases[i] + side.low - seen.first * side.dilation) / side.stride;
    to.pixels = DivideUp(side.in - phases[i], side.stride);
    to.pixel_step = 1;
    to.taps = seen.count;
    to.tap_step = -seen.step * side.dilation / side.stride;
    rows[i + 1] = {to.pixels, {side.stride * row_stride}};
    taps[i] = {seen.count, {seen.step * tap_stride}};
    first_row += phases[i] * row_stride;
    first_tap += seen.first * tap_stride;
    row_stride *= side.in;
    tap_stride *= side.window;
  }
  const int64_t filter_floats = conv.channels * conv.taps();
  rows.front() = {windows.batch, {row_stride}};
  taps.back() = {conv.filters, {filter_floats}};
  const FilterSource source = {IndexMap(taps, {first_tap}), conv.filters * filter_floats,
                               conv.taps()};
  return AddCorrelation(
      planner, call,
      {windows, conv.groups, conv.channels, conv.is_depthwise(), IndexMap(rows, {first_row})},
      &source);
}

void AddDepthwiseFilterGrad(Planner planner, const Windows& windows, int64_t channels,
                            const Result& result) {
  // A share's pixels stay in the cache for all taps, and the shares are far smaller than dy.
  const int64_t pixels = windows.pixels();
  const int64_t taps = windows.taps();
  constexpr int64_t kMostShares = 1024;
  const int64_t least_pixels = std::max<int64_t>(128, 4 * taps);
  const int64_t share_pixels = std::max(least_pixels, DivideUp(pixels, kMostShares));
  const int64_t count = DivideUp(pixels, share_pixels);
  const int64_t width = planner.width();
  // Fewer pixels may have more shares.
  const int64_t most = std::min(DivideUp(pixels, least_pixels), kMostShares);
  const MemoryArgument shares = planner.Reserve(most * taps * channels);
  const std::vector<Axis> items = {{count, {share_pixels, 0, 0, taps * channels}},
                                   {taps, {0, 1, 0, channels}},
                                   {DivideUp(channels, width), {0, 0, width, width}}};
  planner.AddItems(Count(items), {.kernel = "depthwise_filter_grad",
                                  .arguments = {OperandAt(0), windows.argument(), OperandAt(1),
                                                shares, ByValue(IndexMap(items)), Int(Count(items)),
                                                Int(pixels), Int(share_pixels), Int(channels)}});
  AddSumOfShares(planner, {.rows = taps, .columns = channels, .result = result}, shares, count);
}

}  // namespace

absl::Status AddConv(Planner planner, const KernelCall& call) {
  const Operand& x = call.inputs[0];
  ASSIGN_OR_RETURN(const Convolution conv,
                   Describe(call.attributes, x.shape, call.inputs[1].shape, call.outputs[0].shape));
  const Windows windows = ForwardWindows(conv, x);
  const int64_t filter_floats = conv.channels * conv.taps();
  const FilterSource source = {IndexMap({{conv.taps(), {1}}, {conv.channels, {conv.taps()}}}),
                               conv.filters * filter_floats, filter_floats};
  return AddCorrelation(planner, call,
                        {windows, conv.groups, conv.filters, conv.is_depthwise(),
                         IndexMap({{windows.pixels(), {1}}})},
                        call.kernel.ends_with(kPackedSuffix) ? nullptr : &source);
}

absl::Status AddConvInputGrad(Planner planner, const KernelCall& call) {
  ASSIGN_OR_RETURN(const Convolution conv, Describe(call.attributes, call.outputs[0].shape,
                                                    call.inputs[1].shape, call.inputs[0].shape));
  const auto phases = [&](int i) { return std::min(conv.sides[i].stride, conv.sides[i].in); };
  for (int64_t z = 0; z < phases(0); ++z) {
    for (int64_t y = 0; y < phases(1); ++y) {
      for (int64_t x = 0; x < phases(2); ++x) {
        RETURN_IF_ERROR(AddPhase(planner, call, conv, {z, y, x}));
      }
    }
  }
  return absl::OkStatus();
}

// The transposed windows times dy.
absl::Status AddConvFilterGrad(Planner planner, const KernelCall& call) {
  const Operand& x = call.inputs[0];
  ASSIGN_OR_RETURN(const Convolution conv,
                   Describe(call.attributes, x.shape, call.outputs[0].shape, call.inputs[1].shape));
  const Windows windows = ForwardWindows(conv, x);
  const int64_t filter_floats = conv.channels * conv.taps();
  const Result result = {.memory = OperandAt(2), .row_stride = 1, .column_stride = filter_floats};
  if (conv.is_depthwise()) {
    AddDepthwiseFilterGrad(planner, windows, conv.groups, result);
    return absl::OkStatus();
  }
  const int64_t group_stride = conv.channels * windows.channel_stride;
  AddGemm(planner, {.rows = filter_floats,
                    .columns = conv.filters,
                    .depth = windows.pixels(),
                    .a = OperandAt(0),
                    .b = OperandAt(1),
                    .b_layout = {conv.groups * conv.filters},
                    .windows = windows,
                    .transpose_windows = true,
                    .batches = {{conv.groups, {group_stride, conv.filters, 0, conv.filters}}},
                    .result_rows = IndexMap({{conv.taps(), {1}}, {conv.channels, {conv.taps()}}}),
                    .result = result});
  return absl::OkStatus();
}

}  // namespace thimble::opencl::products
