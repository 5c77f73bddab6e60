// Ops that read an image at positions that another input gives.
#include <array>
#include <limits>
#include <utility>
#include <vector>

#include "ir/onnx/convolve.h"
#include "ir/onnx/idioms.h"
#include "ir/onnx/lowerings.h"
#include "ir/onnx/taps.h"
#include "ir/status.h"

namespace thimble {
namespace {

using enum ScalarOp;

Tap PaddedTap(OnnxCall& c, ValueId position, ValueId weight, const Dim& size) {
  Builder& b = c.b;
  const std::string padding = c.Word("padding_mode", {"zeros", "border", "reflection"});
  const ValueId index = b.Cast(position, DType::kI64);
  if (padding != "reflection") {
    const ValueId clamped = ClampedIndex(b, index, size);
    return {clamped, weight, padding == "zeros" ? b.Map(kEqual, {index, clamped}) : kNoValue};
  }
  // The mirror stands on the outermost element, or half an element past it.
  const int gap = c.Flag("align_corners") ? 0 : 1;
  const Dim period = 2 * (size - 1 + gap);
  const ValueId phase = FloorMod(b, index, b.DimScalar(period));
  return {b.Map(kMin, {phase, b.Sub(b.DimScalar(period - gap), phase)}), weight, kNoValue};
}

// `unit` runs from -1 to 1 across an axis of `size`.
std::vector<Tap> GridTaps(OnnxCall& c, ValueId unit, const Dim& size) {
  Builder& b = c.b;
  const std::string mode = c.Word("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const bool corners = c.Flag("align_corners");
  const ValueId fraction = Times(b, Plus(b, unit, 1), 0.5);
  ValueId at = b.Mul(fraction, SizeAs(b, corners ? size - 1 : size, b.dtype(unit)));
  if (!corners) at = Plus(b, at, -0.5);
  if (mode == "nearest") return {PaddedTap(c, b.Map(kRound, {at}), kNoValue, size)};
  const int reach = mode.ends_with("cubic") ? 2 : 1;
  const ValueId below = b.Map(kFloor, {at});
  std::vector<Tap> taps;
  for (int offset = 1 - reach; offset <= reach; ++offset) {
    const ValueId position = Plus(b, below, offset);
    // Not abs, whose slope of 0 would spoil the gradient of a point that lies on a pixel.
    const ValueId d = offset <= 0 ? b.Sub(at, position) : b.Sub(position, at);
    const ValueId weight = reach == 2 ? CubicWeight(b, d, -0.75) : b.Sub(b.ScalarLike(d, 1), d);
    taps.push_back(PaddedTap(c, position, weight, size));
  }
  return taps;
}

OnnxResult GridSample(OnnxCall& c) {
  Builder& b = c.b;
  ASSIGN_OR_RETURN(const ValueId x, c.Ranked(0, 3));
  const int rank = b.rank(x);
  ASSIGN_OR_RETURN(ValueId grid, c.Ranked(1, rank, rank));
  if (rank > 5 || !IsFloat(b.dtype(x))) {
    return Unsupported("only floats with up to 3 spatial axes are supported");
  }
  const Shape& shape = b.shape(x);
  const Shape points = JoinShapes({{shape[0]}, SubShape(b.shape(grid), 1, rank - 1)});
  grid = b.Conform(grid, JoinShapes({points, {rank - 2}}));
  if (b.dtype(grid) != DType::kF64) grid = b.Cast(grid, DType::kF32);
  std::vector<std::vector<Tap>> axes;
  for (int axis = 2; axis < rank; ++axis) {
    // A point lists its coordinates from the innermost axis outward.
    const ValueId unit = b.Reshape(b.SliceAxis(grid, rank - 1, rank - 1 - axis, 1), points);
    axes.push_back(GridTaps(c, unit, shape[axis]));
  }
  const ValueId batch = IotaAt(b, shape[0], 0, rank - 1);
  return b.Transpose(CombineTaps(b, b.Transpose(x, ToChannelsLast(rank)), batch, axes),
                     ToChannelsFirst(rank));
}

// The two elements around each position of `at`, with zeros outside an axis of `size`.
std::vector<Tap> LinearTaps(Builder& b, ValueId at, const Dim& size) {
  const ValueId below = b.Map(kFloor, {at});
  const ValueId past = b.Sub(at, below);
  const auto tap = [&](ValueId position, ValueId weight) {
    const ValueId index = ClampedIndex(b, position, size);
    return Tap{index, weight, b.Map(kEqual, {index, b.Cast(position, DType::kI64)})};
  };
  return {tap(below, b.Sub(b.ScalarLike(past, 1), past)), tap(Plus(b, below, 1), past)};
}

OnnxResult DeformConv(OnnxCall& c) {
  Builder& b = c.b;
  ASSIGN_OR_RETURN(const ValueId x, c.Ranked(0, 3, 5));
  ASSIGN_OR_RETURN(const Ints size, FilterSize(c, x, c.In(1)));
  ASSIGN_OR_RETURN(const Window window, ExplicitWindow(c, size));
  const Shape& shape = b.shape(x);
  const Shape image = SubShape(shape, 2);
  ASSIGN_OR_RETURN(const Shape positions, window.Positions(image));
  const int64_t sets = c.Int("offset_group", 1);
  if (sets < 1) return Invalid("attribute 'offset_group' must be positive");
  const int n = window.rank();
  const Dim rows = shape[0] * sets;
  const Dim taps = ElementCount(size);
  const Dim depth = FloorDiv(shape[1], sets);
  const Shape points = JoinShapes({{rows}, ToShape(size), positions});
  const auto per_point = [&](size_t input, int64_t each) {
    const Shape given = JoinShapes({{shape[0], sets * taps * each}, positions});
    return b.Reshape(b.Conform(c.In(input), given), {rows, taps, each, ElementCount(positions)});
  };
  const ValueId offsets = per_point(2, n);
  std::vector<std::vector<Tap>> axes;
  for (int i = 0; i < n; ++i) {
    const auto steps = [&](const Dim& count, int axis, int64_t step) {
      return b.Mul(IotaAt(b, count, axis, 1 + 2 * n), b.DimScalar(step));
    };
    const ValueId padded = b.Add(steps(size[i], 1 + i, window.dilations[i]),
                                 steps(positions[i], 1 + n + i, window.strides[i]));
    const ValueId regular = b.Cast(b.Sub(padded, b.DimScalar(window.low[i])), b.dtype(x));
    const ValueId offset = b.Reshape(b.SliceAxis(offsets, 2, i, 1), points);
    axes.push_back(LinearTaps(b, b.Add(regular, offset), image[i]));
  }
  const ValueId planes =
      b.Transpose(b.Reshape(x, JoinShapes({{rows, depth}, image})), ToChannelsLast(n + 2));
  ValueId read = b.Reshape(CombineTaps(b, planes, IotaAt(b, rows, 0, 1 + 2 * n), axes),
                           {rows, taps, ElementCount(positions), depth});
  read = b.Transpose(read, {0, 3, 1, 2});
  if (c.Has(4)) read = b.Mul(read, b.Transpose(per_point(4, 1), {0, 2, 1, 3}));
  // Each tap is now a channel of its own.
  const Shape& filter = b.shape(c.In(1));
  const Ints ones(n, 1);
  const ValueId y =
      b.Conv(b.Reshape(read, JoinShapes({{shape[0], shape[1] * taps}, positions})),
             b.Reshape(c.In(1), JoinShapes({{filter[0], filter[1] * taps}, ToShape(ones)})),
             Window::Of(ones), c.Int("group", 1));
  return AddChannelBias(c, y, 3);
}

// RoiAlign's samples along one axis. The points are [regions, rows, samples, columns, samples].
struct RegionAxis {
  std::vector<Tap> taps;
  ValueId count;  // Of each region's samples in a bin.
  ValueId used;   // Whether a sample is one of them.
  Dim bins;
};

// `side` is 0 for rows and 1 for columns.
absl::StatusOr<RegionAxis> SampleRegions(OnnxCall& c, ValueId regions, int side) {
  Builder& b = c.b;
  const Dim& size = b.shape(c.In(0))[2 + side];
  const DType type = b.dtype(regions);
  const int64_t bins = c.Int(side == 0 ? "output_height" : "output_width", 1);
  const int64_t ratio = c.Int("sampling_ratio", 0);
  if (bins < 1 || ratio < 0) return Invalid("the output's size or the sampling ratio is too small");
  const bool centered =
      c.opset >= 16 &&
      c.Word("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const auto corner = [&](int64_t column) {
    const ValueId given = AlignAt(b, b.SliceAxis(regions, 1, column, 1), 0, 5);
    return Plus(b, Times(b, given, c.Float("spatial_scale", 1)), centered ? -0.5 : 0);
  };
  const ValueId start = corner(1 - side);
  ValueId length = b.Sub(corner(3 - side), start);
  if (!centered) length = b.Map(kMax, {length, b.Scalar(type, 1)});
  const ValueId bin = b.Div(length, SizeAs(b, bins, type));
  const ValueId count = ratio > 0 ? SizeAs(b, ratio, type) : b.Map(kCeil, {bin});
  Dim samples = ratio;
  if (ratio == 0) {
    const ValueId most = b.Reshape(b.Reduce("max", b.Cast(count, DType::kI64), {0}), {});
    ASSIGN_OR_RETURN(samples, c.run.Size(b.Map(kMax, {most, b.DimScalar(1)})));
  }
  const ValueId sample = b.Cast(IotaAt(b, samples, 2 + 2 * side, 5), type);
  const ValueId first = b.Add(start, b.Mul(b.Cast(IotaAt(b, bins, 1 + 2 * side, 5), type), bin));
  const ValueId at = b.Add(first, b.Div(b.Mul(Plus(b, sample, 0.5), bin), count));
  // Up to one element outside the image, a sample moves onto its edge.
  const ValueId near = b.Map(kAnd, {b.Map(kLessEqual, {b.Scalar(type, -1), at}),
                                    b.Map(kLessEqual, {at, SizeAs(b, size, type)})});
  const ValueId moved = Clamp(b, at, b.Scalar(type, 0), SizeAs(b, size - 1, type));
  std::vector<Tap> taps = LinearTaps(b, moved, size);
  for (Tap& tap : taps) tap.inside = near;
  return RegionAxis{std::move(taps), count, b.ExpandRank(b.Map(kLess, {sample, count}), 5), bins};
}

OnnxResult RoiAlign(OnnxCall& c) {
  Builder& b = c.b;
  ASSIGN_OR_RETURN(const ValueId x, c.Ranked(0, 4, 4));
  ASSIGN_OR_RETURN(const ValueId batch, c.Ranked(2, 1, 1));
  const Dim& count = b.shape(batch)[0];
  const ValueId regions = b.Conform(c.In(1), {count, 4});
  ASSIGN_OR_RETURN(const RegionAxis rows, SampleRegions(c, regions, 0));
  ASSIGN_OR_RETURN(const RegionAxis columns, SampleRegions(c, regions, 1));
  const bool average = c.Word("mode", {"avg", "max"}) == "avg";
  // The standard's maximum is that of the weighted corners, not of their sum.
  const ValueId read = CombineTaps(b, b.Transpose(x, ToChannelsLast(4)), AlignAt(b, batch, 0, 5),
                                   {rows.taps, columns.taps}, average ? kAdd : kMax);
  const ValueId used = AlignAt(b, b.Map(kAnd, {rows.used, columns.used}), 0, 6);
  const ValueId unused = NumberLike(b, x, average ? 0 : -std::numeric_limits<double>::infinity());
  ValueId y = b.Reduce(average ? "sum" : "max", b.Select(used, read, unused), {2, 4});
  const ValueId samples = AlignAt(b, b.Mul(rows.count, columns.count), 0, 6);
  if (average) y = b.Div(y, samples);
  const ValueId least = AlignAt(b, b.Map(kMin, {rows.count, columns.count}), 0, 6);
  y = b.Select(b.Map(kLess, {b.ScalarLike(x, 0), least}), y, b.ScalarLike(x, 0));
  return b.Transpose(b.Reshape(y, {count, rows.bins, columns.bins, b.shape(x)[1]}),
                     ToChannelsFirst(4));
}

constexpr auto kSampleOps = std::to_array<OnnxLowering>({
    {"DeformConv", DeformConv, 3, 5, "dilations group kernel_shape offset_group pads strides",
     OnnxLowering::kWide},
    {"GridSample", GridSample, 2, 2, "align_corners mode padding_mode", OnnxLowering::kWide},
    {"RoiAlign", RoiAlign, 3, 3,
     "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale",
     OnnxLowering::kWide},
});

}  // namespace

absl::Span<const OnnxLowering> SampleLowerings() { return kSampleOps; }

}  // namespace thimble
