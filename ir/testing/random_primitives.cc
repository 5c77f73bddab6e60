// Random uses of the primitive ops.
#include <algorithm>
#include <cmath>
#include <utility>

#include "ir/testing/draft.h"

namespace thimble::random_graph {
namespace {

using enum DType;
using enum ScalarOp;

// A longer sum of floats could lose too many digits, and a longer product overflow.
constexpr int64_t kLongestSum = 128;
constexpr int64_t kLongestProduct = 16;

int64_t RandomAxis(Draft& d, ValueId x) { return d.random.Int(0, d.rank(x) - 1); }

DType RandomIntegerType(Draft& d) {
  return d.random.Pick({kI64, kI64, kI64, kI32, kI32, kI16, kI8, kU8, kU16, kU32, kU64});
}

// From 1.5 up.
ValueId Positive(Draft& d, ValueId x) { return d.Add(d.Map(kAbs, {x}), d.ScalarLike(x, 1.5)); }

// From -0.75 to 0.75.
ValueId Small(Draft& d, ValueId x) { return d.Mul(d.Map(kTanh, {x}), d.ScalarLike(x, 0.75)); }

// f32, or an integer.
ValueId Number(Draft& d, int min_rank) {
  if (!d.random.OneIn(4)) return d.Float(min_rank);
  return d.Choose([&](ValueId x) { return IsInteger(d.dtype(x)) && d.rank(x) >= min_rank; },
                  RandomIntegerType(d), d.RandomShape(d.random.Int(min_rank, 3)));
}

// Floats of other types than f32 only move, or become f32.
ValueId NumberOrBool(Draft& d, int min_rank) {
  const ValueId x = d.AnyValue(min_rank);
  return IsFloat(d.dtype(x)) ? d.Cast(x, kF32) : x;
}

ValueId Exact(Draft& d, int min_rank) {
  const ValueId x = NumberOrBool(d, min_rank);
  return d.IsExact(x) ? x : d.ExactFloat(min_rank);
}

ValueId Unary(Draft& d) {
  const ValueId x = d.Float();
  switch (d.random.Int(0, 4)) {
    case 0:
      return d.Map(d.random.Pick({kSqrt, kLog, kLog1p, kAcosh}), {Positive(d, x)});
    case 1:
      return d.Map(d.random.Pick({kExp, kExpm1, kTan, kAsin, kAcos, kSinh, kCosh, kAtanh}),
                   {Small(d, x)});
    default:
      return d.Map(d.random.Pick({kNeg, kAbs, kSin, kCos, kAtan, kTanh, kAsinh, kErf, kSigmoid,
                                  kGelu, kGeluTanh}),
                   {x});
  }
}

ValueId Binary(Draft& d) {
  ValueId x = d.Float();
  ValueId y = d.random.OneIn(6) ? x : d.BroadcastingTo(kF32, d.shape(x));
  if (d.random.OneIn(2)) std::swap(x, y);
  switch (d.random.Int(0, 7)) {
    case 0:
      return d.Div(x, Positive(d, y));
    case 1:
      return d.Map(kPow, {Positive(d, x), Small(d, y)});
    case 2:
      return d.Map(kPow, {x, d.ScalarLike(x, d.random.Pick({1.0, 2.0, 3.0}))});
    default:
      return d.Map(d.random.Pick({kAdd, kAdd, kSub, kMul, kMul, kMin, kMax}), {x, y});
  }
}

// One map of several instructions, whose registers have any number of readers.
ValueId Program(Draft& d) {
  std::vector<ValueId> operands = {d.Float()};
  while (operands.size() < 4 && !d.random.OneIn(3)) {
    operands.push_back(d.BroadcastingTo(kF32, d.shape(operands[0])));
  }
  ScalarProgram program = {static_cast<int>(operands.size())};
  for (int64_t left = d.random.Int(2, 5); left > 0; --left) {
    const int last = program.input_count + static_cast<int>(program.code.size()) - 1;
    const ScalarOp op = d.random.Pick({kAdd, kSub, kMin, kMax, kNeg, kTanh, kSigmoid});
    const int other = Arity(op) == 2 ? static_cast<int>(d.random.Int(0, last)) : 0;
    program.code.push_back({op, kF32, {last, other}});
  }
  return d.Map(program, operands);
}

// What simplification removes or merges, and what looks like it.
ValueId Redundant(Draft& d) {
  const ValueId x = d.Float();
  const ValueId c = d.ScalarLike(x, d.random.Pick({0.0, 1.0, -1.0, 2.0}));
  const ScalarOp op = d.random.Pick({kAdd, kSub, kMul});
  switch (d.random.Int(0, 4)) {
    case 0:
      return d.Add(d.Map(kTanh, {x}), d.Map(kTanh, {x}));
    case 1:
      return d.Map(kNeg, {d.Map(d.random.Pick({kNeg, kAbs}), {x})});
    case 2:
      return d.Div(x, d.ScalarLike(x, d.random.Pick({1.0, -2.0, 3.0})));
    case 3:
      return d.Map(op, {c, x});
    default:
      return d.Map(op, {x, c});
  }
}

ValueId Discontinuous(Draft& d) {
  const ValueId x = d.ExactFloat();
  if (d.random.OneIn(5)) return d.Map(kRem, {x, d.ScalarLike(x, 0.375)});
  // Times a power of two it is still exact.
  const ValueId spread = d.Mul(x, d.ScalarLike(x, 4));
  if (d.random.OneIn(3)) return d.Cast(spread, RandomIntegerType(d));
  // Zero has two spellings, of which a rewrite may pick either.
  if (d.random.OneIn(6)) return d.Map(kBitcast, {d.Map(kAbs, {x})});
  return d.Map(d.random.Pick({kSign, kFloor, kCeil, kRound}), {spread});
}

ValueId Condition(Draft& d) {
  const ValueId x = Exact(d, 0);
  ValueId y = d.BroadcastingTo(d.dtype(x), d.shape(x));
  if (!d.IsExact(y)) y = x;
  ValueId truth = d.Map(d.random.Pick({kEqual, kLess, kLess, kLessEqual}), {x, y});
  if (d.random.OneIn(3)) {
    const ValueId other = d.dtype(x) == kF32 && d.random.OneIn(2)
                              ? d.Map(kIsNan, {x})
                              : d.Map(kNot, {d.BroadcastingTo(kBool, d.shape(x))});
    truth = d.Map(d.random.Pick({kAnd, kOr, kXor, kMin, kMax}), {truth, other});
  }
  if (d.random.OneIn(3)) return truth;
  const DType dtype = d.random.Pick({kF32, kF32, kI64, kBool});
  const ValueId chosen = d.OfType(dtype, d.shape(x));
  return d.Select(truth, chosen, d.BroadcastingTo(dtype, d.shape(x)));
}

ValueId IntegerMap(Draft& d) {
  ValueId x = d.Choose([&](ValueId v) { return IsInteger(d.dtype(v)); }, RandomIntegerType(d),
                       d.RandomShape(d.random.Int(0, 3)));
  for (int64_t left = d.random.Int(1, 3); left > 0; --left) {
    const ScalarOp op = d.random.Pick({kNeg, kAbs, kSign, kNot, kAdd, kSub, kMul, kDiv, kRem, kPow,
                                       kMin, kMax, kAnd, kOr, kXor, kShiftLeft, kShiftRight});
    x = Arity(op) == 1 ? d.Map(op, {x}) : d.Map(op, {x, d.BroadcastingTo(d.dtype(x), d.shape(x))});
  }
  return x;
}

ValueId Cast(Draft& d) {
  const ValueId x = Exact(d, 0);
  if (d.dtype(x) == kF32) {
    const ValueId y = d.Cast(x, d.random.Pick({kF64, kF16, kBF16, kBool}));
    return d.random.OneIn(2) ? d.Cast(y, kF32) : y;
  }
  if (d.random.OneIn(2)) return d.Cast(d.Cast(x, RandomIntegerType(d)), RandomIntegerType(d));
  return d.Cast(d.dtype(x) == kBool ? x : d.Map(kRem, {x, d.ScalarLike(x, 3)}), kF32);
}

// Sizes as values.
ValueId Sizes(Draft& d) {
  const Shape shape = d.RandomShape(2);
  if (d.random.OneIn(3))
    return d.Emit(Op::kDims, {}, {{"values", Shape{shape[0], 2 * shape[1] + 1}}});
  const ValueId rows = d.Reshape(d.Iota(shape[0]), {shape[0], 1});
  return d.Sub(d.random.OneIn(2) ? d.Iota(shape[1]) : d.DimScalar(shape[1]), rows);
}

ValueId Reshape(Draft& d, ValueId x) {
  Shape shape = d.shape(x);
  for (int64_t left = d.random.Int(1, 2); left > 0; --left) {
    const auto at = shape.begin() + d.random.Int(0, std::ssize(shape));
    const int64_t factor = d.random.Pick({2, 3});
    if (at != shape.end() && FloorDiv(*at, factor) * factor == *at && d.random.OneIn(2)) {
      *at = FloorDiv(*at, factor);
      shape.insert(at, factor);
    } else if (shape.end() - at >= 2 && !d.random.OneIn(4)) {
      at[1] = at[0] * at[1];
      shape.erase(at);
    } else {
      shape.insert(at, 1);
    }
  }
  return d.Reshape(x, ElementCount(shape) == 1 && d.random.OneIn(2) ? Shape() : shape);
}

ValueId Transpose(Draft& d, ValueId x) {
  Ints perm = Axes(d.rank(x));
  for (int i = 1; i < d.rank(x); ++i) std::swap(perm[i], perm[d.random.Int(0, i)]);
  return d.Transpose(x, perm);
}

ValueId Broadcast(Draft& d, ValueId x) {
  Shape shape = d.shape(x);
  if (const auto one = std::ranges::find(shape, Dim(1)); one != shape.end()) {
    *one = d.Size();
  } else {
    shape.insert(shape.begin(), d.Size());
  }
  return d.Broadcast(x, shape);
}

ValueId Slice(Draft& d, ValueId x) {
  Shape sizes = d.shape(x);
  Shape starts(sizes.size());
  Ints steps(sizes.size(), 1);
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (d.random.OneIn(2)) continue;
    // Mostly something is left.
    int64_t spare = std::clamp<int64_t>(d.Least(sizes[i]) - (d.random.OneIn(6) ? 0 : 1), 0, 3);
    const int64_t skipped = d.random.Int(0, spare);
    spare = d.random.Int(0, spare - skipped);
    steps[i] = d.random.Pick({1, 1, 1, 2, 3, -1, -1, -2});
    starts[i] = steps[i] > 0 ? Dim(skipped) : sizes[i] - 1 - skipped;
    sizes[i] = CeilDiv(sizes[i] - skipped - spare, std::abs(steps[i]));
  }
  return d.Slice(x, starts, sizes, steps);
}

ValueId Pad(Draft& d, ValueId x) {
  Shape low(d.rank(x));
  Shape high(d.rank(x));
  for (int i = std::max(d.rank(x) - 3, 0); i < d.rank(x); ++i) {
    low[i] = d.random.Pick({0, 0, 1, 2});
    high[i] = d.random.OneIn(8) ? d.Size() : Dim(d.random.Pick({0, 0, 1}));
  }
  return d.Pad(x, d.random.OneIn(2) ? d.ScalarLike(x, 0) : d.OfType(d.dtype(x), {}), low, high);
}

ValueId Concat(Draft& d, ValueId x) {
  if (d.rank(x) == 0) x = d.Reshape(x, {1});
  const int64_t axis = RandomAxis(d, x);
  std::vector<ValueId> parts = {x};
  for (int64_t left = d.random.Int(1, 2); left > 0; --left) {
    Shape shape = d.shape(x);
    if (d.random.OneIn(2)) shape[axis] = d.random.OneIn(5) ? 0 : d.Size();
    const ValueId part = d.OfType(d.dtype(x), shape);
    parts.insert(d.random.OneIn(2) ? parts.begin() : parts.end(), part);
  }
  return d.Concat(parts, axis);
}

ValueId Movement(Draft& d) {
  ValueId x = d.random.OneIn(8) ? d.NewConstant(kF32, {2, 3, 4}) : d.AnyValue();
  for (int64_t left = d.random.Int(1, 4); left > 0; --left) {
    x = d.random.Pick(
        {Reshape, Reshape, Transpose, Transpose, Slice, Slice, Broadcast, Pad, Concat})(d, x);
    if (d.Greatest(ElementCount(d.shape(x))) > 1024) break;
  }
  return x;
}

ValueId UnfoldOrFold(Draft& d) {
  const ValueId x = Number(d, 1);
  const int64_t axis = RandomAxis(d, x);
  const auto first = d.shape(x).begin() + axis;
  const Shape sizes(first, first + d.random.Int(1, std::min<int64_t>(d.rank(x) - axis, 2)));
  if (d.Least(ElementCount(sizes)) == 0) return x;
  const Window window = RandomWindow(d, sizes, false);
  const ValueId windows = d.Unfold(x, axis, window);
  return d.random.OneIn(2) ? windows : d.Fold(windows, axis, sizes, window);
}

// Valid indices, negative ones too, for one or two axes of `data` from `axis`. None if it is empty.
std::vector<ValueId> Indices(Draft& d, ValueId data, int64_t axis) {
  Shape shape(d.random.Int(0, 2));
  std::ranges::generate(shape, [&] { return d.Size(); });
  std::vector<ValueId> indices;
  for (; axis < d.rank(data) && d.Least(d.shape(data)[axis]) > 0; ++axis) {
    const ValueId any = d.OfType(kI64, shape);
    indices.push_back(d.Map(kRem, {any, d.DimScalar(d.shape(data)[axis])}));
    if (indices.size() == 2 || !d.random.OneIn(3)) break;
  }
  return indices;
}

ValueId Gather(Draft& d) {
  const ValueId data = d.random.OneIn(4) ? d.NewConstant(kF32, {9, 5}) : d.AnyValue(1);
  const int64_t axis = RandomAxis(d, data);
  const std::vector<ValueId> indices = Indices(d, data, axis);
  return indices.empty() ? data : d.Gather(data, indices, axis);
}

ValueId Scatter(Draft& d) {
  const ValueId data = Number(d, 1);
  const int64_t axis = RandomAxis(d, data);
  const std::vector<ValueId> indices = Indices(d, data, axis);
  if (indices.empty()) return data;
  Shape shape = d.shape(data);
  const auto at = shape.erase(shape.begin() + axis, shape.begin() + axis + std::ssize(indices));
  shape.insert(at, d.shape(indices[0]).begin(), d.shape(indices[0]).end());
  ValueId updates = d.OfType(d.dtype(data), shape);
  const std::string_view combine = d.random.Pick({"replace", "add", "mul", "min", "max"});
  if (combine == "mul" && d.dtype(data) == kF32) updates = d.Map(kTanh, {updates});
  return d.Scatter(data, updates, indices, axis, combine);
}

// From 0.8 to 1.2.
ValueId NearOne(Draft& d, ValueId x) {
  return d.Add(d.Mul(d.Map(kTanh, {x}), d.ScalarLike(x, 0.2)), d.ScalarLike(x, 1));
}

ValueId Reduce(Draft& d) {
  const ValueId x = NumberOrBool(d, 0);
  Ints axes = Axes(d.rank(x));
  std::erase_if(axes, [&](int64_t) { return d.random.OneIn(2); });
  const int64_t length = d.Greatest(ElementCount(Permute(d.shape(x), axes)));
  if (d.dtype(x) == kBool || length > kLongestSum || d.random.OneIn(3)) {
    return d.Reduce(d.random.Pick({"min", "max"}), x, axes);
  }
  if (d.dtype(x) != kF32) return d.Reduce(d.random.Pick({"sum", "prod"}), x, axes);
  if (length <= kLongestProduct && d.random.OneIn(4)) return d.Reduce("prod", NearOne(d, x), axes);
  return d.Reduce(d.random.Pick({"sum", "mean"}), x, axes);
}

ValueId Scan(Draft& d) {
  const ValueId x = Number(d, 1);
  const int64_t axis = RandomAxis(d, x);
  const int64_t length = d.Greatest(d.shape(x)[axis]);
  if (d.dtype(x) != kF32) return d.Scan(d.random.Pick({"sum", "prod"}), x, axis);
  if (length <= kLongestProduct && d.random.OneIn(3)) return d.Scan("prod", NearOne(d, x), axis);
  return length <= kLongestSum ? d.Scan("sum", x, axis) : x;
}

ValueId Order(Draft& d) {
  const ValueId x = Exact(d, 1);
  const int64_t axis = RandomAxis(d, x);
  if (d.Least(d.shape(x)[axis]) == 0 || d.random.OneIn(2))
    return d.Sort(x, axis, d.random.OneIn(2));
  return d.Reduce(d.random.Pick({"argmin", "argmax"}), x, {axis});
}

ValueId MatMul(Draft& d) {
  const ValueId a = Number(d, 1);
  const Dim depth = d.shape(a).back();
  if (d.Greatest(depth) > kLongestSum) return a;
  Shape shape = {depth, d.RandomShape(1)[0]};
  if (d.rank(a) > 2 && d.random.OneIn(2)) {
    for (int i = d.rank(a) - 3; i >= 0; --i) {
      const Dim& size = d.shape(a)[i];
      shape.insert(shape.begin(), size == 1           ? Dim(d.random.Int(1, 2))
                                  : d.random.OneIn(3) ? 1
                                                      : size);
    }
  }
  const bool transposed = d.random.OneIn(3);
  Ints perm = Axes(static_cast<int>(shape.size()));
  if (transposed) std::iter_swap(perm.end() - 2, perm.end() - 1);
  return d.MatMul(a, d.Transpose(d.OfType(d.dtype(a), Permute(shape, perm)), perm));
}

}  // namespace

Window RandomWindow(Draft& draft, absl::Span<const Dim> sizes, bool padded) {
  Window window = Window::Of(Ints(sizes.size(), 1));
  const bool pointwise = draft.random.OneIn(6);
  for (int i = 0; i < window.rank(); ++i) {
    window.size[i] = pointwise ? 1 : draft.random.Pick({1, 2, 3, 3});
    window.strides[i] = draft.random.Pick({1, 1, 1, 2, 2, 3});
    window.dilations[i] = draft.random.Pick({1, 1, 1, 2});
    const int64_t least = draft.Least(sizes[i]);
    if (padded) {
      window.low[i] = draft.random.Int(0, window.size[i] - 1);
      window.high[i] =
          Max(draft.random.Int(0, window.size[i] - 1), window.Extent(i) - least - window.low[i]);
    } else {
      while (window.Extent(i).value() > least) --window.size[i];
    }
  }
  return window;
}

ValueId AddRandomPrimitive(Draft& draft) {
  return draft.random.Pick<Step>(
      {Unary,        Unary,      Binary,  Binary, Binary,   Program,  Redundant, Discontinuous,
       Condition,    IntegerMap, Cast,    Sizes,  Movement, Movement, Movement,  Movement,
       UnfoldOrFold, Gather,     Scatter, Reduce, Reduce,   Scan,     Order,     MatMul})(draft);
}

}  // namespace thimble::random_graph
