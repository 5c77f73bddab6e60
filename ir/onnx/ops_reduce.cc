// Reductions, running sums, and the softmax family.
#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "ir/onnx/idioms.h"
#include "ir/onnx/lowerings.h"
#include "ir/status.h"

namespace thimble {
namespace {

using enum ScalarOp;

// Reduces `x` over the axes, which keep a size of 1.
using Reducer = ValueId (*)(Builder&, ValueId x, const Ints& axes);

ValueId Over(Builder& b, std::string_view kind, ValueId x, const Ints& axes) {
  return axes.empty() ? x : b.Reduce(kind, x, axes);
}

ValueId Sum(Builder& b, ValueId x, const Ints& axes) { return Over(b, "sum", x, axes); }
ValueId Product(Builder& b, ValueId x, const Ints& axes) { return Over(b, "prod", x, axes); }
ValueId Least(Builder& b, ValueId x, const Ints& axes) { return Over(b, "min", x, axes); }
ValueId Most(Builder& b, ValueId x, const Ints& axes) { return Over(b, "max", x, axes); }

ValueId Average(Builder& b, ValueId x, const Ints& axes) {
  const DType type = b.dtype(x);
  if (IsFloat(type)) return Over(b, "mean", x, axes);
  const ValueId sum = Sum(b, x, axes);
  return b.Div(sum, SizeAs(b, ElementCount(Permute(b.shape(x), axes)), type));
}

ValueId L1(Builder& b, ValueId x, const Ints& axes) { return Sum(b, b.Map(kAbs, {x}), axes); }
ValueId SumSquare(Builder& b, ValueId x, const Ints& axes) { return Sum(b, b.Mul(x, x), axes); }

ValueId AsFloat(Builder& b, ValueId x) { return IsFloat(b.dtype(x)) ? x : b.Cast(x, DType::kF64); }

ValueId L2(Builder& b, ValueId x, const Ints& axes) {
  return b.Cast(b.Map(kSqrt, {SumSquare(b, AsFloat(b, x), axes)}), b.dtype(x));
}

ValueId LogSum(Builder& b, ValueId x, const Ints& axes) {
  return b.Cast(b.Map(kLog, {Sum(b, AsFloat(b, x), axes)}), b.dtype(x));
}

ValueId LogSumExp(Builder& b, ValueId x, const Ints& axes) {
  const ValueId real = AsFloat(b, x);
  const ValueId most = Most(b, real, axes);
  const ValueId finite = b.Map(
      kLess, {b.Map(kAbs, {most}), b.ScalarLike(most, std::numeric_limits<double>::infinity())});
  const ValueId shift = b.Select(finite, most, b.ScalarLike(most, 0));
  return b.Cast(b.Add(LogSum(b, b.Map(kExp, {b.Sub(real, shift)}), axes), shift), b.dtype(x));
}

ValueId DropAxesUnlessKept(OnnxCall& c, ValueId reduced, const Ints& axes) {
  if (c.Flag("keepdims", true)) return reduced;
  Shape shape;
  for (int i = 0; i < c.b.rank(reduced); ++i) {
    if (std::ranges::count(axes, i) == 0) shape.push_back(c.b.shape(reduced)[i]);
  }
  return c.b.Reshape(reduced, std::move(shape));
}

OnnxResult ReduceWith(OnnxCall& c, Reducer reducer) {
  const int rank = c.b.rank(c.In(0));
  ASSIGN_OR_RETURN(Ints axes, c.IntsFrom("axes", 1));
  if (axes.empty() && !c.Flag("noop_with_empty_axes")) axes = Axes(rank);
  ASSIGN_OR_RETURN(axes, ResolveAxes(axes, rank));
  return DropAxesUnlessKept(c, reducer(c.b, c.In(0), axes), axes);
}

template <Reducer kReducer>
OnnxResult Reduce(OnnxCall& c) {
  return ReduceWith(c, kReducer);
}

OnnxResult ArgExtreme(OnnxCall& c, std::string_view kind) {
  Builder& b = c.b;
  const ValueId x = c.In(0);
  ASSIGN_OR_RETURN(const int64_t axis, c.Axis(b.rank(x), 0));
  const bool last = c.Flag("select_last_index");
  ValueId position = b.Reduce(kind, last ? Flip(b, x, axis) : x, {axis});
  if (last) position = b.Sub(b.DimScalar(b.shape(x)[axis] - 1), position);
  return DropAxesUnlessKept(c, position, {axis});
}

OnnxResult ArgMax(OnnxCall& c) { return ArgExtreme(c, "argmax"); }
OnnxResult ArgMin(OnnxCall& c) { return ArgExtreme(c, "argmin"); }

OnnxResult Running(OnnxCall& c, std::string_view kind, double identity) {
  Builder& b = c.b;
  ValueId x = c.In(0);
  const Shape& shape = b.shape(x);
  c.ScalarIn(1);
  ASSIGN_OR_RETURN(const Ints axes, c.IntsIn(1));
  ASSIGN_OR_RETURN(const int64_t axis, ResolveAxis(axes[0], b.rank(x)));
  const bool reverse = c.Flag("reverse");
  if (reverse) x = Flip(b, x, axis);
  if (c.Flag("exclusive")) {
    Shape low(shape.size());
    low[axis] = 1;
    x = b.SliceAxis(b.Pad(x, b.ScalarLike(x, identity), low, Shape(shape.size())), axis, 0,
                    shape[axis]);
  }
  x = b.Scan(kind, x, axis);
  return reverse ? Flip(b, x, axis) : x;
}

OnnxResult CumSum(OnnxCall& c) { return Running(c, "sum", 0); }
OnnxResult CumProd(OnnxCall& c) { return Running(c, "prod", 1); }

using Rowwise = ValueId (*)(Builder&, ValueId x, int64_t axis);

ValueId SoftmaxAlong(Builder& b, ValueId x, int64_t axis) { return b.Softmax(x, axis); }

ValueId LogSoftmaxAlong(Builder& b, ValueId x, int64_t axis) {
  const ValueId shifted = b.Sub(x, Most(b, x, {axis}));
  return b.Sub(shifted, LogSum(b, b.Map(kExp, {shifted}), {axis}));
}

ValueId HardmaxAlong(Builder& b, ValueId x, int64_t axis) {
  if (!b.ok()) return kNoValue;
  const ValueId positions = IotaAt(b, b.shape(x)[axis], axis, b.rank(x));
  return b.Cast(b.Map(kEqual, {positions, b.Reduce("argmax", x, {axis})}), b.dtype(x));
}

OnnxResult AlongRows(OnnxCall& c, Rowwise function) {
  Builder& b = c.b;
  const Shape& shape = b.shape(c.In(0));
  ASSIGN_OR_RETURN(const int64_t axis, c.Axis(b.rank(c.In(0)), c.opset < 13 ? 1 : -1));
  if (c.opset >= 13) return function(b, c.In(0), axis);
  // Before opset 13, a row spans every axis from `axis` on.
  const Shape rows = JoinShapes({SubShape(shape, 0, axis), {ElementCount(SubShape(shape, axis))}});
  return b.Reshape(function(b, b.Reshape(c.In(0), rows), axis), shape);
}

OnnxResult Softmax(OnnxCall& c) { return AlongRows(c, SoftmaxAlong); }
OnnxResult LogSoftmax(OnnxCall& c) { return AlongRows(c, LogSoftmaxAlong); }
OnnxResult Hardmax(OnnxCall& c) { return AlongRows(c, HardmaxAlong); }

OnnxResult LpNormalization(OnnxCall& c) {
  Builder& b = c.b;
  const ValueId x = c.In(0);
  ASSIGN_OR_RETURN(const int64_t axis, c.Axis(b.rank(x), -1));
  const int64_t p = c.Int("p", 2);
  if (p != 1 && p != 2) return Invalid("attribute 'p' must be 1 or 2");
  const ValueId norm = p == 1 ? L1(b, x, {axis}) : L2(b, x, {axis});
  const ValueId zero = b.ScalarLike(x, 0);
  return b.Map(kSelect, {b.Map(kEqual, {norm, zero}), zero, b.Div(x, norm)});
}

constexpr std::string_view kReduce = "axes keepdims noop_with_empty_axes";

constexpr auto kReduceOps = std::to_array<OnnxLowering>({
    {"ArgMax", ArgMax, 1, 1, "axis keepdims select_last_index"},
    {"ArgMin", ArgMin, 1, 1, "axis keepdims select_last_index"},
    {"CumProd", CumProd, 2, 2, "exclusive reverse"},
    {"CumSum", CumSum, 2, 2, "exclusive reverse"},
    {"Hardmax", Hardmax, 1, 1, "axis"},
    {"LogSoftmax", LogSoftmax, 1, 1, "axis", OnnxLowering::kWide},
    {"LpNormalization", LpNormalization, 1, 1, "axis p", OnnxLowering::kWide},
    {"ReduceL1", Reduce<L1>, 1, 2, kReduce, OnnxLowering::kWide},
    {"ReduceL2", Reduce<L2>, 1, 2, kReduce, OnnxLowering::kWide},
    {"ReduceLogSum", Reduce<LogSum>, 1, 2, kReduce, OnnxLowering::kWide},
    {"ReduceLogSumExp", Reduce<LogSumExp>, 1, 2, kReduce, OnnxLowering::kWide},
    {"ReduceMax", Reduce<Most>, 1, 2, kReduce},
    {"ReduceMean", Reduce<Average>, 1, 2, kReduce},
    {"ReduceMin", Reduce<Least>, 1, 2, kReduce},
    {"ReduceProd", Reduce<Product>, 1, 2, kReduce},
    {"ReduceSum", Reduce<Sum>, 1, 2, kReduce},
    {"ReduceSumSquare", Reduce<SumSquare>, 1, 2, kReduce, OnnxLowering::kWide},
    {"Softmax", Softmax, 1, 1, "axis"},
});

}  // namespace

absl::Span<const OnnxLowering> ReduceLowerings() { return kReduceOps; }

}  // namespace thimble
