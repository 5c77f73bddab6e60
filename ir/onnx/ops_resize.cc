// Resampling as weighted gathers. Resize and Upsample go one axis after another. Their positions
// and weights are computed in f64 by nodes of the graph, which are constants unless the axis is
// symbolic.
#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "ir/onnx/idioms.h"
#include "ir/onnx/lowerings.h"
#include "ir/onnx/taps.h"
#include "ir/status.h"

namespace thimble {
namespace {

using enum ScalarOp;

// Antialiasing reads this many elements at most for one result, along one axis.
constexpr int64_t kMaxTaps = 4096;

struct ResizedAxis {
  int64_t axis;
  Dim from;
  Dim to;
  std::optional<double> scale;  // Nothing stands for to / from.
  double roi_start = 0;
  double roi_end = 1;
};

ValueId Real(Builder& b, double value) { return b.Scalar(DType::kF64, value); }
ValueId RealSize(Builder& b, const Dim& size) { return SizeAs(b, size, DType::kF64); }

std::string CoordinateMode(OnnxCall& c) {
  if (c.opset < 11) return "asymmetric";
  return c.Word("coordinate_transformation_mode",
                {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn",
                 "align_corners", "asymmetric", "tf_crop_and_resize"});
}

// Where each position of the result lies in the input.
ValueId Coordinates(OnnxCall& c, const ResizedAxis& r) {
  Builder& b = c.b;
  const std::string mode = CoordinateMode(c);
  const ValueId x = b.Cast(b.Iota(r.to), DType::kF64);
  const ValueId from = RealSize(b, r.from);
  const ValueId to = RealSize(b, r.to);
  // The result's length before it is rounded down.
  const ValueId length = r.scale ? Times(b, from, *r.scale) : to;
  // Multiplying first keeps a position that is a whole number exact.
  const auto unscale = [&](ValueId y) { return b.Div(b.Mul(y, from), length); };
  const ValueId single = b.Map(kLessEqual, {to, Real(b, 1)});
  if (mode == "asymmetric") return unscale(x);
  if (mode == "align_corners" || mode == "tf_crop_and_resize") {
    const ValueId last = Plus(b, from, -1);
    const ValueId span = Times(b, last, r.roi_end - r.roi_start);
    // The standard's cases for opset 19 take the unrounded length. PyTorch takes the rounded one.
    const ValueId gaps = Plus(b, c.opset >= 19 ? length : to, -1);
    const ValueId spread = b.Div(b.Mul(x, span), gaps);
    const ValueId inside =
        b.Select(single, Times(b, span, mode == "align_corners" ? 0 : 0.5), spread);
    return b.Add(inside, Times(b, last, r.roi_start));
  }
  const ValueId center = unscale(Plus(b, x, 0.5));
  if (mode == "tf_half_pixel_for_nn") return center;
  const ValueId half_pixel = Plus(b, center, -0.5);
  if (mode == "pytorch_half_pixel") return b.Select(single, Real(b, 0), half_pixel);
  if (mode == "half_pixel") return half_pixel;
  return b.Add(half_pixel, Times(b, unscale(b.Sub(length, to)), 0.5));
}

ValueId Nearest(OnnxCall& c, ValueId x, const ResizedAxis& r, ValueId at) {
  Builder& b = c.b;
  std::string mode =
      c.Word("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  if (c.opset < 11) mode = r.scale < 1 ? "ceil" : "floor";
  if (mode == "round_prefer_floor") at = Plus(b, at, -0.5);
  if (mode == "round_prefer_ceil") at = Plus(b, at, 0.5);
  const ScalarOp round = mode == "ceil" || mode == "round_prefer_floor" ? kCeil : kFloor;
  if (r.scale) {
    // A scale such as 1/3 was rounded to f32, and leaves a whole position just beside its number.
    const ValueId slack = Times(b, Plus(b, b.Map(kAbs, {at}), 1), 0x1p-23);
    at = round == kFloor ? b.Add(at, slack) : b.Sub(at, slack);
  }
  return b.Gather(x, {ClampedIndex(b, b.Map(round, {at}), r.from)}, r.axis);
}

OnnxResult Interpolate(OnnxCall& c, ValueId x, const ResizedAxis& r, ValueId at, bool cubic) {
  Builder& b = c.b;
  double narrowing = 1;
  if (c.Flag("antialias")) {
    ASSIGN_OR_RETURN(const Ints sizes, FixedSizes({r.from, r.to}));
    const double ratio = static_cast<double>(sizes[1]) / static_cast<double>(sizes[0]);
    narrowing = std::min(r.scale.value_or(ratio), 1.0);
  }
  const double reach = std::ceil((cubic ? 2 : 1) / narrowing);
  if (!(2 * reach <= kMaxTaps)) {
    return Unsupported("antialiasing over more than ", kMaxTaps, " elements is not supported");
  }
  const auto taps = static_cast<int64_t>(2 * reach);
  // Both are [taps, positions].
  const ValueId offsets = Plus(b, b.Cast(IotaAt(b, taps, 0, 2), DType::kF64), 1 - reach);
  const ValueId sources = b.Add(b.Map(kFloor, {at}), offsets);
  const ValueId distance = Times(b, b.Map(kAbs, {b.Sub(sources, at)}), narrowing);
  ValueId weights = cubic ? CubicWeight(b, distance, c.Float("cubic_coeff_a", -0.75))
                          : b.Map(kMax, {b.Sub(Real(b, 1), distance), Real(b, 0)});
  const ValueId indices = ClampedIndex(b, sources, r.from);
  if (c.Flag("exclude_outside")) {
    const ValueId inside = b.Map(kEqual, {b.Cast(indices, DType::kF64), sources});
    weights = b.Select(inside, weights, Real(b, 0));
  }
  weights = b.Cast(b.Div(weights, b.Reduce("sum", weights, {0})), b.dtype(x));

  ValueId sum = kNoValue;
  for (int64_t tap = 0; tap < taps; ++tap) {
    const auto row = [&](ValueId table) {
      return b.Reshape(b.SliceAxis(table, 0, tap, 1), {r.to});
    };
    const ValueId read = b.Gather(x, {row(indices)}, r.axis);
    const ValueId term = b.Mul(read, AlignAt(b, row(weights), r.axis, b.rank(x)));
    sum = tap == 0 ? term : b.Add(sum, term);
  }
  return sum;
}

OnnxResult ResizeAxes(OnnxCall& c, const std::vector<ResizedAxis>& axes) {
  Builder& b = c.b;
  ValueId x = c.In(0);
  const std::string mode = c.Word("mode", {"nearest", "linear", "cubic"});
  const std::string coordinates = CoordinateMode(c);
  if (mode != "nearest" && !IsFloat(b.dtype(x))) {
    return Unsupported("interpolating between integers is not supported");
  }
  ValueId outside = kNoValue;
  for (const ResizedAxis& r : axes) {
    if (r.to == r.from && r.scale.value_or(1) == 1 && r.roi_start == 0 && r.roi_end == 1) continue;
    b.RequireAtMost(0, r.to);
    const ValueId at = Coordinates(c, r);
    ASSIGN_OR_RETURN(
        x, mode == "nearest" ? Nearest(c, x, r, at) : Interpolate(c, x, r, at, mode == "cubic"));
    if (coordinates != "tf_crop_and_resize") continue;
    const ValueId beyond =
        b.Map(kOr, {b.Map(kLess, {at, Real(b, 0)}), b.Map(kLess, {RealSize(b, r.from - 1), at})});
    const ValueId aligned = AlignAt(b, beyond, r.axis, b.rank(x));
    outside = outside == kNoValue ? aligned : b.Map(kOr, {outside, aligned});
  }
  if (outside == kNoValue) return x;
  return b.Select(outside, NumberLike(b, x, c.Float("extrapolation_value", 0)), x);
}

absl::Status ApplyScales(const std::vector<double>& scales, std::vector<ResizedAxis>& axes) {
  if (scales.size() != axes.size()) return Invalid("expected one scale for each axis");
  for (size_t i = 0; i < axes.size(); ++i) {
    ResizedAxis& r = axes[i];
    if (!(scales[i] > 0 && scales[i] <= kMaxSymbolValue)) return Invalid("a scale is out of range");
    r.scale = scales[i];
    const std::optional<SymbolicNumber> exact =
        ToSymbolic(Tensor::Scalar(DType::kF64, scales[i]), 0);
    if (exact) {
      r.to = FloorDiv(r.from * exact->numerator, exact->denominator);
    } else if (r.from.is_static()) {
      // In f32, as the scale is: 10 * 0.7 must give 7, though the f32 nearest 0.7 is below it.
      const float size = static_cast<float>(r.from.value()) * static_cast<float>(scales[i]);
      r.to = static_cast<int64_t>(std::min(size, 0x1p62F));
    } else {
      return NeedsFixedSize(r.from);
    }
  }
  return absl::OkStatus();
}

absl::Status ApplySizes(OnnxCall& c, const Shape& sizes, std::vector<ResizedAxis>& axes) {
  if (sizes.size() != axes.size()) return Invalid("expected one size for each axis");
  for (size_t i = 0; i < axes.size(); ++i) axes[i].to = sizes[i];
  const std::string policy =
      c.Word("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == "stretch" || axes.empty()) return absl::OkStatus();
  std::vector<double> ratios;
  for (const ResizedAxis& r : axes) {
    ASSIGN_OR_RETURN(const Ints both, FixedSizes({r.from, r.to}));
    if (both[0] < 1 || both[1] < 1) return Invalid("an empty image has no aspect ratio");
    ratios.push_back(static_cast<double>(both[1]) / static_cast<double>(both[0]));
  }
  const double scale = policy == "not_larger" ? std::ranges::min(ratios) : std::ranges::max(ratios);
  for (ResizedAxis& r : axes) {
    r.scale = scale;
    r.to = std::llround(std::min(scale * static_cast<double>(r.from.value()), 0x1p62));
  }
  return absl::OkStatus();
}

// Upsample, and the Resize of opset 10, have their scales as an attribute or as input 1.
OnnxResult Resize(OnnxCall& c) {
  const Shape& shape = c.b.shape(c.In(0));
  const int rank = c.b.rank(c.In(0));
  ASSIGN_OR_RETURN(const Ints named, ResolveAxes(c.IntList("axes", Axes(rank)), rank));
  std::vector<ResizedAxis> axes;
  axes.reserve(named.size());
  for (const int64_t axis : named) axes.push_back({axis, shape[axis]});
  if (c.Has(3) && ElementCount(c.b.shape(c.In(3))) != 0) {
    ASSIGN_OR_RETURN(const Shape sizes, c.DimsIn(3));
    RETURN_IF_ERROR(ApplySizes(c, sizes, axes));
  } else {
    ASSIGN_OR_RETURN(const std::vector<double> scales, c.HasAttribute("scales")
                                                           ? c.FloatList("scales")
                                                           : c.FloatsIn(c.opset < 11 ? 1 : 2));
    RETURN_IF_ERROR(ApplyScales(scales, axes));
  }
  if (CoordinateMode(c) == "tf_crop_and_resize") {
    ASSIGN_OR_RETURN(const std::vector<double> roi, c.FloatsIn(1));
    if (roi.size() != 2 * axes.size()) return Invalid("expected a start and an end for each axis");
    for (size_t i = 0; i < axes.size(); ++i) {
      axes[i].roi_start = roi[i];
      axes[i].roi_end = roi[axes.size() + i];
    }
  }
  return ResizeAxes(c, axes);
}

constexpr auto kResizeOps = std::to_array<OnnxLowering>({
    {"Resize", Resize, 1, 4,
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
     "extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
     OnnxLowering::kWide},
    {"Upsample", Resize, 1, 2, "mode scales", OnnxLowering::kWide},
});

}  // namespace

absl::Span<const OnnxLowering> ResizeLowerings() { return kResizeOps; }

}  // namespace thimble
