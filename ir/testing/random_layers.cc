// Random layers of a network: as composite ops, as exporters spell them, and as near misses of
// those spellings that a pass must leave alone.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "ir/testing/draft.h"

namespace thimble::random_graph {
namespace {

using enum ScalarOp;
using enum DType;

bool Miss(Draft& d) { return d.random.OneIn(10); }

// The constant of a pattern, or at times a wrong one.
ValueId Nearly(Draft& d, double value) { return d.Scalar(kF32, Miss(d) ? value * 1.125 : value); }

// An inner value of a pattern, which at times gets further users.
ValueId Inner(Draft& d, ValueId x) {
  if (Miss(d)) d.Keep(x);
  return x;
}

ValueId Commuted(Draft& d, ScalarOp op, ValueId a, ValueId b) {
  return d.random.OneIn(2) ? d.Map(op, {a, b}) : d.Map(op, {b, a});
}

// Emits an op that takes an epilogue, at times with one.
ValueId EmitFused(Draft& d, Op op, std::vector<ValueId> inputs, Attributes attributes) {
  if (d.random.OneIn(5)) {
    std::vector<TensorType> types(inputs.size());
    std::ranges::transform(inputs, types.begin(), [&](ValueId x) { return d.type(x); });
    const absl::StatusOr<TensorType> type = InferType(op, types, attributes);
    if (!type.ok()) return d.Fail(type.status());
    inputs.push_back(d.ExpandRank(d.BroadcastingTo(kF32, type->shape), type->rank()));
    attributes.Set("epilogue", ScalarProgram{2, {{kSub, kF32, {0, 1}}, {kTanh, kF32, {2}}}});
  }
  return d.Emit(op, std::move(inputs), std::move(attributes));
}

ValueId SpelledGelu(Draft& d, ValueId x) {
  ValueId curve = kNoValue;
  if (d.random.OneIn(2)) {
    const ValueId scaled = d.random.OneIn(2) ? d.Div(x, Nearly(d, std::numbers::sqrt2))
                                             : d.Mul(x, Nearly(d, 1 / std::numbers::sqrt2));
    curve = d.Map(kErf, {scaled});
  } else {
    const ValueId cube =
        d.random.OneIn(2) ? d.Map(kPow, {x, d.Scalar(kF32, 3)}) : d.Mul(x, d.Mul(x, x));
    const ValueId sum = d.Add(x, Commuted(d, kMul, cube, Nearly(d, 0.044715)));
    curve = d.Map(kTanh, {Commuted(d, kMul, sum, Nearly(d, std::sqrt(2 / std::numbers::pi)))});
  }
  const ValueId gate = Commuted(d, kAdd, Inner(d, curve), Nearly(d, 1));
  const ValueId half = Nearly(d, 0.5);
  if (Miss(d)) x = d.Map(kNeg, {x});
  if (d.random.OneIn(3)) return d.Mul(d.Mul(x, gate), half);
  return d.random.OneIn(2) ? d.Mul(d.Mul(x, half), gate) : d.Mul(x, d.Mul(half, gate));
}

ValueId Activation(Draft& d, ValueId x) {
  switch (d.random.Int(0, 6)) {
    case 0:
    case 1:
      return d.Map(kMax, {x, d.Scalar(kF32, 0)});
    case 2:
      return d.Map(kMin, {d.Map(kMax, {x, d.Scalar(kF32, -0.25)}), d.Scalar(kF32, 0.75)});
    case 3:
      return d.Mul(x, d.Map(kSigmoid, {x}));
    case 4:
      return SpelledGelu(d, x);
    default:
      return x;
  }
}

// A constant that varies along one axis of `x`, if that has a fixed size.
ValueId PerChannel(Draft& d, ValueId x, int64_t axis, double scale, double offset) {
  const Dim& size = d.shape(x)[axis];
  Shape shape(d.rank(x) - axis, 1);
  shape[0] = size.is_static() ? size : 1;
  return d.Reshape(d.NewConstant(kF32, {shape[0].value()}, scale, offset), shape);
}

// What follows a conv or a matmul: bias, batch norm, a residual and an activation, or some of them.
ValueId Tail(Draft& d, ValueId y, int64_t axis) {
  if (Miss(d)) axis = d.random.Int(0, d.rank(y) - 1);
  if (d.random.OneIn(2)) y = Commuted(d, kAdd, Inner(d, y), PerChannel(d, y, axis, 0.5, 0));
  if (d.random.OneIn(2)) {
    const ValueId variance = d.Add(PerChannel(d, y, axis, 0.4, 1), d.Scalar(kF32, 1e-3));
    const ValueId deviation = d.Map(kSqrt, {variance});
    const ValueId scale = PerChannel(d, y, axis, 1, 0);
    y = d.Sub(Inner(d, y), PerChannel(d, y, axis, 0.5, 0));
    y = d.random.OneIn(2) ? d.Mul(y, d.Div(scale, deviation)) : d.Mul(d.Div(y, deviation), scale);
    y = d.Add(Inner(d, y), PerChannel(d, y, axis, 0.5, 0));
  }
  if (d.random.OneIn(3)) y = Commuted(d, kAdd, y, d.OfType(kF32, d.shape(y)));
  return Activation(d, y);
}

// [N, C, spatial...] with a fixed C.
ValueId Image(Draft& d) {
  const int64_t spatial = d.random.Pick({1, 2, 2, 2, 3});
  Shape shape = {d.random.OneIn(3) ? d.Size() : 1,
                 spatial == 3 ? d.random.Int(1, 4) : d.random.Pick({1, 2, 3, 4, 6, 8, 18})};
  for (int64_t i = 0; i < spatial; ++i) shape.push_back(d.Size() + (spatial == 3 ? 0 : 1));
  const auto fits = [&](ValueId x) {
    return d.dtype(x) == kF32 && d.rank(x) > 2 && d.shape(x)[1].is_static() &&
           d.shape(x)[1].value() > 0 && d.shape(x)[1].value() < 32;
  };
  return d.Choose(fits, kF32, shape);
}

// A conv or a pool over inputs[0], in either layout.
ValueId EmitWindowed(Draft& d, Op op, std::vector<ValueId> inputs, const Window& window,
                     Attributes attributes) {
  attributes.Set("strides", window.strides);
  attributes.Set("dilations", window.dilations);
  attributes.Set("low", window.low);
  attributes.Set("high", window.high);
  if (!d.random.OneIn(5)) return EmitFused(d, op, inputs, attributes);
  const int rank = d.rank(inputs[0]);
  attributes.Set("channels_last", int64_t{1});
  inputs[0] = d.Transpose(inputs[0], ToChannelsLast(rank));
  return d.Transpose(EmitFused(d, op, inputs, attributes), ToChannelsFirst(rank));
}

ValueId Conv(Draft& d) {
  ValueId x = Image(d);
  const int64_t channels = d.shape(x)[1].value();
  const int64_t groups = d.random.Pick<int64_t>({1, 1, channels, channels % 2 == 0 ? 2 : 1});
  const int64_t per_group =
      groups > 2 ? d.random.Pick({1, 1, 1, 2}) : d.random.Pick({1, 2, 3, 4, 9, 17});
  if (Miss(d)) {
    Shape amounts(d.rank(x));
    amounts.back() = 1;
    x = d.Pad(x, d.Scalar(kF32, d.random.Pick({0.0, 0.5})), amounts, amounts);
  }
  const Window window = RandomWindow(d, absl::MakeSpan(d.shape(x)).subspan(2), true);
  Ints filter = {groups * per_group, channels / groups};
  filter.insert(filter.end(), window.size.begin(), window.size.end());
  const double scale = 2 / std::sqrt(static_cast<double>(filter[1] * ElementCount(window.size)));
  const ValueId w = Miss(d) ? d.Mul(d.NewInput(kF32, ToShape(filter)), d.Scalar(kF32, scale))
                            : d.NewConstant(kF32, filter, scale);
  return Tail(d, EmitWindowed(d, Op::kConv, {x, w}, window, {{"groups", groups}}), 1);
}

ValueId Pool(Draft& d) {
  const ValueId x = Image(d);
  const Window window = RandomWindow(d, absl::MakeSpan(d.shape(x)).subspan(2), true);
  const std::string kind = d.random.Pick({"max", "sum"});
  const ValueId y =
      EmitWindowed(d, Op::kPool, {x}, window, {{"kind", kind}, {"window", window.size}});
  if (kind == "max") return y;
  return d.Div(y, d.Scalar(kF32, static_cast<double>(ElementCount(window.size))));
}

// Floats whose last axis is short enough to sum accurately.
ValueId Rows(Draft& d, int min_rank) {
  const auto fits = [&](ValueId x) {
    return d.dtype(x) == kF32 && d.rank(x) >= min_rank && d.Greatest(d.shape(x).back()) <= 64;
  };
  return d.Choose(fits, kF32, d.RandomShape(d.random.Int(min_rank, 3)));
}

ValueId Linear(Draft& d) {
  const ValueId x = Rows(d, 2);
  const Dim depth = d.shape(x).back();
  const int64_t width = d.random.Pick({1, 3, 8, 17, 33});
  ValueId w = kNoValue;
  if (depth.is_static()) {
    const double scale = 2 / std::sqrt(static_cast<double>(depth.value() + 1));
    w = d.random.OneIn(2) ? d.NewConstant(kF32, {depth.value(), width}, scale)
                          : d.Transpose(d.NewConstant(kF32, {width, depth.value()}, scale), {1, 0});
  } else {
    w = d.Mul(d.NewInput(kF32, {depth, width}), d.Scalar(kF32, 0.25));
  }
  return Tail(d, EmitFused(d, Op::kMatMul, {x, w}, {}), d.rank(x) - 1);
}

ValueId Gelu(Draft& d) { return SpelledGelu(d, d.Float()); }

ValueId Softmax(Draft& d) {
  const ValueId x = d.Float(1);
  const int64_t axis = d.random.OneIn(2) ? d.rank(x) - 1 : d.random.Int(0, d.rank(x) - 1);
  if (!d.random.OneIn(3)) return d.Softmax(x, axis);
  const ValueId powers = d.Map(kExp, {d.Sub(x, d.Reduce("max", x, {axis}))});
  return d.Div(powers, d.Reduce("sum", Inner(d, powers), {axis}));
}

ValueId SpelledNorm(Draft& d, ValueId x, double epsilon, bool center) {
  const auto mean = [&](ValueId of) { return d.Reduce("mean", of, {Miss(d) ? 0 : d.rank(x) - 1}); };
  const ValueId y = center ? Inner(d, d.Sub(x, mean(x))) : x;
  const ValueId square = d.random.OneIn(2) ? d.Mul(y, y) : d.Map(kPow, {y, d.Scalar(kF32, 2)});
  const ValueId variance = Commuted(d, kAdd, Inner(d, mean(square)), d.Scalar(kF32, epsilon));
  const ValueId deviation = d.Map(kSqrt, {variance});
  const ValueId top = Miss(d) ? x : y;
  if (d.random.OneIn(2)) return d.Div(top, deviation);
  return Commuted(d, kMul, top, d.Div(Nearly(d, 1), deviation));
}

ValueId Norm(Draft& d) {
  const ValueId x = Rows(d, 1);
  // A row may be all but constant, and then an error grows by 1 / sqrt(epsilon).
  const double epsilon = d.random.Pick({0.125, 0.3});
  const bool center = !d.random.OneIn(3);
  Attributes attributes = {{"epsilon", epsilon}};
  if (center) attributes.Set("center", int64_t{1});
  ValueId y = d.random.OneIn(3) ? EmitFused(d, Op::kNorm, {x}, attributes)
                                : SpelledNorm(d, x, epsilon, center);
  if (!d.random.OneIn(3)) y = Commuted(d, kMul, y, PerChannel(d, y, d.rank(y) - 1, 0.5, 1));
  return d.random.OneIn(2) ? d.Add(y, PerChannel(d, y, d.rank(y) - 1, 0.5, 0)) : y;
}

// kNoValue, a bias, or a causal mask, which with `may_hide_rows` can hide every key of a query.
ValueId Mask(Draft& d, const Shape& scores, bool may_hide_rows) {
  if (d.random.OneIn(3)) return kNoValue;
  if (d.random.OneIn(2)) return d.BroadcastingTo(kF32, scores);
  const ValueId queries = d.Reshape(d.Iota(scores[2]), {scores[2], 1});
  const ValueId seen = d.Map(may_hide_rows ? kLess : kLessEqual, {d.Iota(scores[3]), queries});
  const double hidden = may_hide_rows || d.random.OneIn(2)
                            ? -std::numeric_limits<double>::infinity()
                            : std::numeric_limits<float>::lowest();
  return d.Select(seen, d.Scalar(kF32, 0), d.Scalar(kF32, hidden));
}

// [B, T, G, D] -> [B, T, G * times, D]
ValueId RepeatHeads(Draft& d, ValueId x, int64_t times) {
  if (times == 1) return x;
  const Shape s = d.shape(x);
  x = d.Broadcast(d.Reshape(x, {s[0], s[1], s[2], 1, s[3]}), {s[0], s[1], s[2], times, s[3]});
  return d.Reshape(x, {s[0], s[1], s[2] * times, s[3]});
}

ValueId Attention(Draft& d) {
  const Dim batch = d.random.OneIn(2) ? d.Size() : 1;
  const Dim queries = d.Size();
  const Dim keys = d.random.OneIn(2) ? queries : d.Size();
  const int64_t groups = d.random.Int(1, 2);
  const int64_t repeats = d.random.Pick({1, 1, 2});
  const int64_t depth = d.random.Pick({1, 4, 5, 17});
  const int64_t width = d.random.OneIn(3) ? 3 : depth;
  const double scale = 1 / std::sqrt(static_cast<double>(depth));
  const bool zero_nans = d.random.OneIn(4);
  ValueId q = d.OfType(kF32, {batch, queries, groups * repeats, depth});
  ValueId k = d.OfType(kF32, {batch, keys, groups, depth});
  ValueId v = d.OfType(kF32, {batch, keys, groups, width});
  const ValueId mask = Mask(d, {batch, groups * repeats, queries, keys}, zero_nans);
  if (d.random.OneIn(3)) return d.Attention(q, k, v, mask, scale, zero_nans);

  q = d.Transpose(q, {0, 2, 1, 3});
  k = d.Transpose(RepeatHeads(d, k, repeats), {0, 2, 3, 1});
  v = d.Transpose(RepeatHeads(d, v, repeats), {0, 2, 1, 3});
  ValueId scores = kNoValue;
  if (d.random.OneIn(3)) {
    const ValueId root = d.Scalar(kF32, std::sqrt(scale));
    q = d.Mul(q, root);
    scores = d.MatMul(q, d.Mul(k, root));
  } else {
    scores = Inner(d, d.MatMul(q, k));
    scores =
        d.random.OneIn(2) ? d.Mul(scores, Nearly(d, scale)) : d.Div(scores, Nearly(d, 1 / scale));
  }
  if (mask != kNoValue) scores = Commuted(d, kAdd, scores, mask);
  // Along the queries, a mask could hide a whole column.
  ValueId weights = d.Softmax(scores, mask == kNoValue && d.random.OneIn(4) ? 2 : 3);
  if (zero_nans)
    weights = d.Select(d.Map(kIsNan, {weights}), d.Scalar(kF32, Miss(d) ? 0.25 : 0), weights);
  const ValueId mixed = d.MatMul(Inner(d, weights), v);
  if (d.random.OneIn(3)) return mixed;
  return d.Reshape(d.Transpose(mixed, {0, 2, 1, 3}), {batch, queries, groups * repeats * width});
}

}  // namespace

ValueId AddRandomLayer(Draft& draft) {
  return draft.random.Pick<Step>({Conv, Conv, Conv, Pool, Linear, Linear, Gelu, Softmax, Norm, Norm,
                                  Attention, Attention})(draft);
}

}  // namespace thimble::random_graph
