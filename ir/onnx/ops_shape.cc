// Ops that read shapes, make tensors from them, or rearrange elements by them.
#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "ir/onnx/idioms.h"
#include "ir/onnx/lowerings.h"
#include "ir/status.h"

namespace thimble {
namespace {

OnnxResult ShapeOf(OnnxCall& c) {
  const Shape& shape = c.b.shape(c.In(0));
  const int64_t rank = std::ssize(shape);
  const auto clamp = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = clamp(c.Int("start", 0));
  return c.b.Dims(SubShape(shape, start, std::max(start, clamp(c.Int("end", rank)))));
}

OnnxResult Size(OnnxCall& c) { return c.b.DimScalar(ElementCount(c.b.shape(c.In(0)))); }

// The shape that an input holds.
absl::StatusOr<Shape> SizesIn(OnnxCall& c, size_t input) {
  ASSIGN_OR_RETURN(Shape shape, c.DimsIn(input));
  RETURN_IF_ERROR(CheckShape(shape));
  for (const Dim& size : shape) c.b.RequireAtMost(0, size);
  return shape;
}

OnnxResult ConstantOfShape(OnnxCall& c) {
  ASSIGN_OR_RETURN(const Shape shape, SizesIn(c, 0));
  ASSIGN_OR_RETURN(const Tensor value, c.HasAttribute("value") ? c.TensorAttribute("value")
                                                               : Tensor::Scalar(DType::kF32, 0));
  if (value.size() != 1) return Invalid("attribute 'value' must hold one element");
  return c.b.Broadcast(c.b.Literal(value.Reshaped({})), shape);
}

absl::StatusOr<Dim> KnownRangeLength(OnnxCall& c) {
  ASSIGN_OR_RETURN(const double delta, c.FloatIn(2));
  if (delta == 0) return Invalid("the step is 0");
  if (!IsFloat(c.b.dtype(c.In(0))) ||
      ((c.known.IsShapeArithmetic(c.In(0)) || c.known.IsShapeArithmetic(c.In(1))) &&
       c.KnownDimIn(0).ok() && c.KnownDimIn(1).ok() && c.KnownDimIn(2).ok())) {
    ASSIGN_OR_RETURN(const Dim start, c.KnownDimIn(0));
    ASSIGN_OR_RETURN(const Dim limit, c.KnownDimIn(1));
    ASSIGN_OR_RETURN(const Dim step, c.KnownDimIn(2));
    return Max(delta > 0 ? CeilDiv(limit - start, step) : CeilDiv(start - limit, -step), 0);
  }
  ASSIGN_OR_RETURN(const double start, c.FloatIn(0));
  ASSIGN_OR_RETURN(const double limit, c.FloatIn(1));
  const double length = std::ceil((limit - start) / delta);
  if (!(length <= kMaxElements)) return Invalid("the range is past the limit of 2^40 elements");
  return Dim(static_cast<int64_t>(std::max(length, 0.0)));
}

absl::StatusOr<Dim> RangeLength(OnnxCall& c) {
  Builder& b = c.b;
  absl::StatusOr<Dim> known = KnownRangeLength(c);
  if (known.ok() || absl::IsInvalidArgument(known.status()) ||
      std::ranges::none_of(c.inputs(), [&](ValueId x) { return c.run.CanCompute(x); })) {
    return known;
  }
  const DType wide = IsFloat(b.dtype(c.In(0))) ? DType::kF64 : DType::kI64;
  const auto number = [&](size_t input) { return b.Cast(c.ScalarIn(input), wide); };
  const ValueId span = b.Sub(number(1), number(0));
  const ValueId step = number(2);
  const ValueId length =
      IsFloat(wide) ? b.Map(ScalarOp::kCeil, {b.Div(span, step)})
                    : b.Div(b.Add(span, b.Sub(step, b.Map(ScalarOp::kSign, {step}))), step);
  return c.run.Size(b.Map(ScalarOp::kMax, {b.Cast(length, DType::kI64), b.DimScalar(0)}));
}

OnnxResult Range(OnnxCall& c) {
  Builder& b = c.b;
  ASSIGN_OR_RETURN(const Dim length, RangeLength(c));
  const DType type = b.dtype(c.In(0));
  const DType wide = IsFloat(type) && BitWidth(type) < 32 ? DType::kF32 : type;
  const auto holds = [&](size_t input, int64_t number) {
    const absl::StatusOr<Dim> value = c.KnownDimIn(input);
    return value.ok() && *value == number;
  };
  ValueId range = b.Cast(b.Iota(length), wide);
  if (!holds(2, 1)) range = b.Mul(range, b.Cast(c.ScalarIn(2), wide));
  if (!holds(0, 0)) range = b.Add(range, b.Cast(c.ScalarIn(0), wide));
  return b.Cast(range, type);
}

OnnxResult Reshape(OnnxCall& c) {
  const Shape& from = c.b.shape(c.In(0));
  ASSIGN_OR_RETURN(Shape shape, c.DimsIn(1));
  const bool allow_zero = c.Flag("allowzero");
  std::optional<size_t> inferred;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == -1) {
      if (inferred) return Invalid("the new shape holds -1 more than once");
      inferred = i;
      shape[i] = 1;
    } else if (shape[i] == 0 && !allow_zero) {
      if (i >= from.size()) return Invalid("the new shape copies axis ", i, " of ", ToString(from));
      shape[i] = from[i];
    } else if (!shape[i].is_static() && (i >= from.size() || shape[i] != from[i])) {
      // Were it to turn out as 0 or -1, it would mean another size. A run cannot start again with
      // numbers, so it gets the weaker condition: a 0 copies a size that is 0 as well.
      const bool may_be_empty = IsRunSize(shape[i]) && i < from.size();
      c.b.RequireAtMost(allow_zero || may_be_empty ? 0 : 1, shape[i]);
      if (may_be_empty && !allow_zero) c.b.RequireAtMost(Min(from[i], 1), shape[i]);
    }
  }
  RETURN_IF_ERROR(CheckShape(shape));
  if (inferred) {
    const Dim others = ElementCount(shape);
    if (others == 0) return Invalid("cannot infer a size beside a size of 0");
    shape[*inferred] = FloorDiv(ElementCount(from), others);
  }
  return c.b.Reshape(c.In(0), std::move(shape));
}

OnnxResult Flatten(OnnxCall& c) {
  const Shape& shape = c.b.shape(c.In(0));
  const int rank = c.b.rank(c.In(0));
  ASSIGN_OR_RETURN(const int64_t axis, c.Int("axis", 1) == rank ? rank : c.Axis(rank, 1));
  return c.b.Reshape(c.In(0),
                     {ElementCount(SubShape(shape, 0, axis)), ElementCount(SubShape(shape, axis))});
}

OnnxResult Squeeze(OnnxCall& c) {
  const Shape& from = c.b.shape(c.In(0));
  ASSIGN_OR_RETURN(Ints axes, c.IntsFrom("axes", 1));
  ASSIGN_OR_RETURN(axes, ResolveAxes(axes, c.b.rank(c.In(0))));
  Shape shape;
  for (int64_t i = 0; i < std::ssize(from); ++i) {
    // In training, a batch of one example keeps its axis like any other.
    const bool is_batch = c.training != nullptr && i == 0;
    if (axes.empty() && !is_batch && from[i] != 1 && !ProvablyDifferent(from[i], 1)) {
      return NeedsFixedSize(from[i]);
    }
    if (axes.empty() ? from[i] == 1 : std::ranges::count(axes, i) > 0) {
      c.b.RequireEqual(from[i], 1);
    } else {
      shape.push_back(from[i]);
    }
  }
  return c.b.Reshape(c.In(0), std::move(shape));
}

OnnxResult Unsqueeze(OnnxCall& c) {
  if (!c.Has(1) && !c.HasAttribute("axes")) return Invalid("the axes are missing");
  Shape shape = c.b.shape(c.In(0));
  ASSIGN_OR_RETURN(Ints axes, c.IntsFrom("axes", 1));
  if (axes.size() > kMaxRank) return Invalid("the result has more than ", kMaxRank, " axes");
  ASSIGN_OR_RETURN(axes, ResolveAxes(axes, static_cast<int>(shape.size() + axes.size())));
  std::ranges::sort(axes);
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return c.b.Reshape(c.In(0), std::move(shape));
}

OnnxResult Transpose(OnnxCall& c) {
  Ints reversed = Axes(c.b.rank(c.In(0)));
  std::ranges::reverse(reversed);
  return c.b.Transpose(c.In(0), c.IntList("perm", reversed));
}

OnnxResult Expand(OnnxCall& c) {
  ASSIGN_OR_RETURN(const Shape shape, SizesIn(c, 1));
  return c.b.Broadcast(c.In(0), c.b.BroadcastShapes(c.b.shape(c.In(0)), shape));
}

OnnxResult Tile(OnnxCall& c) {
  const Shape& from = c.b.shape(c.In(0));
  ASSIGN_OR_RETURN(const Shape repeats, SizesIn(c, 1));
  if (repeats.size() != from.size()) return Invalid("expected one count for each axis");
  Shape before;
  Shape after;
  Shape result;
  for (size_t i = 0; i < from.size(); ++i) {
    if (repeats[i] != 1) {
      before.emplace_back(1);
      after.push_back(repeats[i]);
    }
    if (from[i] != 1) {
      before.push_back(from[i]);
      after.push_back(from[i]);
    }
    result.push_back(repeats[i] * from[i]);
  }
  if (before == after) return c.In(0);
  return c.b.Reshape(c.b.Broadcast(c.b.Reshape(c.In(0), before), after), result);
}

OnnxResult Concat(OnnxCall& c) {
  ASSIGN_OR_RETURN(const int64_t axis, c.Axis(c.b.rank(c.In(0))));
  std::vector<ValueId> parts(c.inputs().size());
  for (size_t i = 0; i < parts.size(); ++i) parts[i] = c.In(i);
  return c.b.Concat(std::move(parts), axis);
}

OnnxResult Split(OnnxCall& c) {
  ASSIGN_OR_RETURN(const int64_t axis, c.Axis(c.b.rank(c.In(0)), 0));
  ASSIGN_OR_RETURN(Shape sizes, c.DimsFrom("split", 1));
  const Dim& total = c.b.shape(c.In(0))[axis];
  const auto count = static_cast<int64_t>(c.output_count());
  if (sizes.empty()) {
    sizes.assign(count, CeilDiv(total, count));
    // From opset 18 on, the last part may be smaller.
    if (c.HasAttribute("num_outputs")) sizes.back() = total - sizes[0] * (count - 1);
  }
  if (std::ssize(sizes) != count || c.Int("num_outputs", count) != count) {
    return Invalid("the number of parts differs from the number of outputs");
  }
  Dim start;
  for (int64_t i = 0; i < count; ++i) {
    c.b.RequireAtMost(0, sizes[i]);
    c.Set(i, c.b.SliceAxis(c.In(0), axis, start, sizes[i]));
    start = start + sizes[i];
  }
  c.b.RequireEqual(start, total);
  return c.outputs()[0];
}

// A bound of a slice as a position from the front, clamped to `low` and `size + high_offset`.
Dim SliceBound(Builder& b, const Dim& bound, const Dim& size, int64_t low, int64_t high_offset) {
  Dim high = size + high_offset;
  if (bound.lower_bound() >= kMaxElements) return high;
  if (bound.upper_bound() <= -kMaxElements) return Min(low, high);
  // Taking the axis not to be empty gives x[:1] and x[-1:] a size of 1, which can broadcast.
  // A size from data is often 0, and nothing can be compiled again for it.
  if (!size.is_static() && !IsRunSize(size) && (bound == 1 || bound == -1) && high_offset == 0) {
    b.RequireAtMost(1, size);
    return bound == 1 ? bound : size - 1;
  }
  if (ProvablyAtMost(0, bound) || !ProvablyAtMost(bound, 0)) {
    b.RequireAtMost(0, bound);
    return Min(bound, high);
  }
  b.RequireAtMost(bound, -1);
  return Min(Max(bound + size, low), high);
}

// The same for element `index` of `bounds`, which comes from data and may have either sign.
absl::StatusOr<Dim> ComputedSliceBound(OnnxCall& c, ValueId bounds, size_t index, const Dim& size,
                                       int64_t low, int64_t high_offset) {
  Builder& b = c.b;
  const ValueId bound = b.Cast(b.SliceAxis(bounds, 0, static_cast<int64_t>(index), 1), DType::kI64);
  const ValueId is_negative = b.Map(ScalarOp::kLess, {bound, b.DimScalar(0)});
  const ValueId position = b.Select(is_negative, b.Add(bound, b.DimScalar(size)), bound);
  const ValueId clamped =
      b.Map(ScalarOp::kMin,
            {b.Map(ScalarOp::kMax, {position, b.DimScalar(low)}), b.DimScalar(size + high_offset)});
  ASSIGN_OR_RETURN(const Dim shifted, c.run.Size(b.Sub(clamped, b.DimScalar(high_offset))));
  return shifted + high_offset;
}

OnnxResult Slice(OnnxCall& c) {
  const Shape& shape = c.b.shape(c.In(0));
  const int rank = c.b.rank(c.In(0));
  if (!c.Has(1) && !c.HasAttribute("starts")) return Invalid("the starts are missing");
  const auto is_data = [&](size_t input) {
    return c.Has(input) && c.b.rank(c.In(input)) == 1 && c.b.shape(c.In(input))[0].is_static() &&
           c.b.shape(c.In(input))[0].value() <= rank && c.run.IsData(c.In(input));
  };
  const std::array<bool, 3> computed = {false, is_data(1), is_data(2)};
  const auto read = [&](std::string_view attribute, size_t input) {
    return computed[input] ? Shape(c.b.shape(c.In(input))[0].value())
                           : c.DimsFrom(attribute, input);
  };
  ASSIGN_OR_RETURN(const Shape starts, read("starts", 1));
  ASSIGN_OR_RETURN(const Shape ends, read("ends", 2));
  ASSIGN_OR_RETURN(Ints axes, c.IntsFrom("axes", 3));
  ASSIGN_OR_RETURN(const Ints steps, c.Has(4) ? c.IntsIn(4) : Ints(starts.size(), 1));
  ASSIGN_OR_RETURN(axes, ResolveAxes(axes.empty() ? AxisRange(0, std::ssize(starts)) : axes, rank));
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size()) {
    return Invalid("the starts, ends, axes and steps differ in number");
  }
  Shape firsts(rank);
  Shape sizes = shape;
  Ints strides(rank, 1);
  for (size_t i = 0; i < axes.size(); ++i) {
    if (steps[i] == 0) return Invalid("a step is 0");
    const int64_t axis = axes[i];
    const int64_t step = std::clamp(steps[i], -kMaxElements, kMaxElements);
    const int64_t shift = step > 0 ? 0 : -1;
    // In a loop, x[i : i + 1] has a size of 1, which can broadcast, if it is taken to lie inside.
    if (step == 1 && IsRunSize(starts[i]) && ends[i] == starts[i] + 1 &&
        ProvablyAtMost(0, starts[i])) {
      c.b.RequireAtMost(ends[i], shape[axis]);
      firsts[axis] = starts[i];
      sizes[axis] = 1;
      continue;
    }
    const auto bound = [&](size_t input, const Dim& given, int64_t low) {
      return computed[input] ? ComputedSliceBound(c, c.In(input), i, shape[axis], low, shift)
                             : SliceBound(c.b, given, shape[axis], low, shift);
    };
    ASSIGN_OR_RETURN(firsts[axis], bound(1, starts[i], 0));
    ASSIGN_OR_RETURN(const Dim end, bound(2, ends[i], shift));
    const Dim span = step > 0 ? end - firsts[axis] : firsts[axis] - end;
    // A bound of 1 or -1 has required an element, so x[1:] and x[:-1] need no clamp.
    const bool drops_one = step > 0 && span == shape[axis] - 1 && (starts[i] == 1 || ends[i] == -1);
    sizes[axis] = CeilDiv(drops_one && !span.is_static() ? span : Max(span, 0), std::abs(step));
    strides[axis] = step;
  }
  return c.b.Slice(c.In(0), std::move(firsts), std::move(sizes), std::move(strides));
}

// The position that each element of an axis reads, once it is padded in a mode other than constant.
ValueId PaddedPositions(Builder& b, std::string_view mode, const Dim& size, const Dim& low,
                        const Dim& high) {
  b.RequireAtMost(1, size);
  const ValueId at = b.Sub(b.Iota(low + size + high), b.DimScalar(low));
  if (mode == "wrap") return FloorMod(b, at, b.DimScalar(size));
  const ValueId last = b.DimScalar(size - 1);
  if (mode == "edge") return Clamp(b, at, b.DimScalar(0), last);
  const ValueId period = b.DimScalar(2 * (size - 1));
  const ValueId phase = b.Map(ScalarOp::kRem, {b.Map(ScalarOp::kAbs, {at}), period});
  return b.Map(ScalarOp::kMin, {phase, b.Sub(period, phase)});
}

OnnxResult Pad(OnnxCall& c) {
  Builder& b = c.b;
  ValueId x = c.In(0);
  const int rank = b.rank(x);
  ASSIGN_OR_RETURN(const Shape pads, c.DimsFrom("pads", 1));
  ASSIGN_OR_RETURN(Ints axes, c.Has(3) ? c.IntsIn(3) : Axes(rank));
  ASSIGN_OR_RETURN(axes, ResolveAxes(axes, rank));
  if (pads.size() != 2 * axes.size()) return Invalid("expected two pads for each axis");
  Shape low(rank);
  Shape high(rank);
  for (size_t i = 0; i < axes.size(); ++i) {
    low[axes[i]] = pads[i];
    high[axes[i]] = pads[axes.size() + i];
  }
  const std::string mode = c.Word("mode", {"constant", "reflect", "edge", "wrap"});
  const ValueId fill = c.Has(2) ? c.ScalarIn(2) : NumberLike(b, x, c.Float("value", 0));
  if (mode == "constant") return PadOrCrop(b, x, fill, low, high);

  Shape cut_low(rank);
  Shape cut_high(rank);
  for (int i = 0; i < rank; ++i) {
    if (ProvablyAtMost(low[i], 0)) std::swap(low[i], cut_low[i]);
    if (ProvablyAtMost(high[i], 0)) std::swap(high[i], cut_high[i]);
    b.RequireAtMost(0, low[i]);
    b.RequireAtMost(0, high[i]);
  }
  x = PadOrCrop(b, x, fill, cut_low, cut_high);
  for (int i = 0; i < rank && b.ok(); ++i) {
    if (low[i] == 0 && high[i] == 0) continue;
    x = b.Gather(x, {PaddedPositions(b, mode, b.shape(x)[i], low[i], high[i])}, i);
  }
  return x;
}

absl::StatusOr<int64_t> BlockSize(OnnxCall& c) {
  RETURN_IF_ERROR(c.Ranked(0, 4, 4).status());
  const int64_t block = c.Int("blocksize");
  if (block < 1) return Invalid("attribute 'blocksize' must be positive");
  return block;
}

OnnxResult DepthToSpace(OnnxCall& c) {
  Builder& b = c.b;
  ASSIGN_OR_RETURN(const Dim block, BlockSize(c));
  const Shape& s = b.shape(c.In(0));
  const Dim depth = FloorDiv(s[1], block * block);
  const ValueId blocks =
      c.Word("mode", {"DCR", "CRD"}) == "DCR"
          ? b.Transpose(b.Reshape(c.In(0), {s[0], block, block, depth, s[2], s[3]}),
                        {0, 3, 4, 1, 5, 2})
          : b.Transpose(b.Reshape(c.In(0), {s[0], depth, block, block, s[2], s[3]}),
                        {0, 1, 4, 2, 5, 3});
  return b.Reshape(blocks, {s[0], depth, s[2] * block, s[3] * block});
}

OnnxResult SpaceToDepth(OnnxCall& c) {
  Builder& b = c.b;
  ASSIGN_OR_RETURN(const Dim block, BlockSize(c));
  const Shape& s = b.shape(c.In(0));
  const Dim height = FloorDiv(s[2], block);
  const Dim width = FloorDiv(s[3], block);
  const ValueId blocks = b.Reshape(c.In(0), {s[0], s[1], height, block, width, block});
  return b.Reshape(b.Transpose(blocks, {0, 3, 5, 1, 2, 4}),
                   {s[0], s[1] * block * block, height, width});
}

constexpr auto kShapeOps = std::to_array<OnnxLowering>({
    {"Concat", Concat, 1, OnnxLowering::kAny, "axis"},
    {"ConstantOfShape", ConstantOfShape, 1, 1, "value"},
    {"DepthToSpace", DepthToSpace, 1, 1, "blocksize mode"},
    {"Expand", Expand, 2, 2},
    {"Flatten", Flatten, 1, 1, "axis"},
    {"Pad", Pad, 1, 4, "mode pads value"},
    {"Range", Range, 3, 3, "stash_type"},
    {"Reshape", Reshape, 2, 2, "allowzero"},
    {"Shape", ShapeOf, 1, 1, "end start"},
    {"Size", Size},
    {"Slice", Slice, 1, 5, "axes ends starts"},
    {"SpaceToDepth", SpaceToDepth, 1, 1, "blocksize"},
    {"Split", Split, 1, 2, "axis num_outputs split"},
    {"Squeeze", Squeeze, 1, 2, "axes"},
    {"Tile", Tile, 2, 2},
    {"Transpose", Transpose, 1, 1, "perm"},
    {"Unsqueeze", Unsqueeze, 1, 2, "axes"},
});

}  // namespace

absl::Span<const OnnxLowering> ShapeLowerings() { return kShapeOps; }

}  // namespace thimble
