// Ops that draw random numbers. Outside training, a plan draws the same ones in every run.
#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "ir/onnx/idioms.h"
#include "ir/onnx/lowerings.h"
#include "ir/onnx/random_bits.h"
#include "ir/status.h"

namespace thimble {
namespace {

// Fresh u32 numbers in the shape of `like`.
ValueId FreshBits(OnnxCall& c, ValueId like, uint64_t seed) {
  Builder& b = c.b;
  if (c.training != nullptr && !c.training->for_evaluation()) {
    return c.training->DrawBits(b, like, seed);
  }
  // Each trip of each loop around the node has a key of its own.
  ValueId key = b.Dims({0, 0});
  for (const Dim& trip : c.run.trips) key = b.Add(Times(b, key, 0x1p31 + 11), b.DimScalar(trip));
  const ValueId stream = RandomStream(b, key, b.graph().value_count(), seed);
  return RandomBits(b, stream, b.shape(like));
}

// From 0 up to but not including 1. The type is f64 if `type` is, and f32 otherwise.
ValueId UnitDraws(OnnxCall& c, ValueId like, DType type) {
  Builder& b = c.b;
  const ValueId bits = FreshBits(c, like, std::bit_cast<uint64_t>(c.Float("seed", 0)));
  if (type == DType::kF64) return Times(b, b.Cast(bits, type), 0x1p-32);
  const ValueId exact = b.Map(ScalarOp::kShiftRight, {bits, b.ScalarLike(bits, 8)});
  return Times(b, b.Cast(exact, DType::kF32), 0x1p-24);
}

ValueId UniformDraws(OnnxCall& c, ValueId like, DType type) {
  const double low = c.Float("low", 0);
  return Plus(c.b, Times(c.b, UnitDraws(c, like, type), c.Float("high", 1) - low), low);
}

// By Box and Muller's transform.
ValueId NormalDraws(OnnxCall& c, ValueId like, DType type) {
  Builder& b = c.b;
  const ValueId tail = Plus(b, Times(b, UnitDraws(c, like, type), -1), 1);
  const ValueId radius = b.Map(ScalarOp::kSqrt, {Times(b, b.Map(ScalarOp::kLog, {tail}), -2)});
  const ValueId angle = Times(b, UnitDraws(c, like, type), 2 * std::numbers::pi);
  const ValueId unit = b.Mul(radius, b.Map(ScalarOp::kCos, {angle}));
  return Plus(b, Times(b, unit, c.Float("scale", 1)), c.Float("mean", 0));
}

// In the shape of the input, or with none in that of the attribute.
template <ValueId (*kDraws)(OnnxCall&, ValueId like, DType)>
OnnxResult Drawn(OnnxCall& c) {
  Builder& b = c.b;
  const ValueId like =
      c.Has(0) ? c.In(0) : b.Broadcast(b.Scalar(DType::kF32, 0), ToShape(c.IntList("shape")));
  ASSIGN_OR_RETURN(const DType type, c.Type("dtype", b.dtype(like)));
  if (!IsFloat(type)) return Invalid("can draw only floats, not ", type);
  return b.Cast(kDraws(c, like, type), type);
}

// The standard's text gives 1 with the input's probability. Its function gives 0 instead.
OnnxResult Bernoulli(OnnxCall& c) {
  Builder& b = c.b;
  const ValueId chance = c.In(0);
  ASSIGN_OR_RETURN(const DType type, c.Type("dtype", b.dtype(chance)));
  const ValueId draws = UnitDraws(c, chance, b.dtype(chance));
  return b.Cast(b.Map(ScalarOp::kLess, {draws, b.Cast(chance, b.dtype(draws))}), type);
}

OnnxResult Multinomial(OnnxCall& c) {
  Builder& b = c.b;
  ASSIGN_OR_RETURN(const ValueId scores, c.Ranked(0, 2, 2));
  ASSIGN_OR_RETURN(const DType type, c.Type("dtype", DType::kI32));
  const Shape& shape = b.shape(scores);
  const Shape result = {shape[0], c.Int("sample_size", 1)};
  b.RequireAtMost(1, shape[1]);
  const ValueId total = b.Scan("sum", b.Softmax(b.Cast(scores, DType::kF32), 1), 1);
  const ValueId last = b.SliceAxis(total, 1, shape[1] - 1, 1);
  const ValueId draws = b.Mul(UnitDraws(c, b.Broadcast(last, result), DType::kF32), last);
  const ValueId passed = b.Map(
      ScalarOp::kLessEqual, {b.Reshape(total, {shape[0], 1, shape[1]}), AlignAt(b, draws, 0, 3)});
  return b.Cast(b.Reshape(b.Reduce("sum", b.Cast(passed, DType::kI32), {2}), result), type);
}

// The share of its elements that a Dropout drops.
absl::StatusOr<double> DroppedShare(OnnxCall& c) {
  if (c.training != nullptr && c.training->for_evaluation()) return 0;
  if (c.opset < 12) {
    // From opset 7 on, the runtime alone decides the mode.
    return c.training != nullptr && !c.Flag("is_test") ? c.Float("ratio", 0.5) : 0;
  }
  ASSIGN_OR_RETURN(const double training, c.Has(2) ? c.FloatIn(2) : 0);
  if (training == 0) return 0;
  return c.Has(1) ? c.FloatIn(1) : 0.5;
}

OnnxResult Dropout(OnnxCall& c) {
  Builder& b = c.b;
  const ValueId x = c.In(0);
  const DType mask = c.opset < 10 ? b.dtype(x) : DType::kBool;
  ASSIGN_OR_RETURN(const double ratio, DroppedShare(c));
  if (ratio == 0) {
    if (c.Wants(1)) c.Set(1, b.Broadcast(b.Scalar(mask, 1), b.shape(x)));
    return x;
  }
  if (!(ratio > 0 && ratio < 1)) return Invalid("the ratio is ", ratio, ", but must be in [0, 1)");
  const ValueId bits = FreshBits(c, x, static_cast<uint64_t>(c.Int("seed", 0)));
  const ValueId least = b.Scalar(DType::kU32, std::floor(ratio * 0x1p32));
  const ValueId keep = b.Map(ScalarOp::kLessEqual, {least, bits});
  if (c.Wants(1)) c.Set(1, b.Cast(keep, mask));
  const ValueId scaled = Times(b, x, 1 / (1 - ratio));
  return b.Select(keep, scaled, b.ScalarLike(x, 0));
}

constexpr auto kRandomOps = std::to_array<OnnxLowering>({
    {"Bernoulli", Bernoulli, 1, 1, "dtype seed"},
    {"Dropout", Dropout, 1, 3, "is_test ratio seed"},
    {"Multinomial", Multinomial, 1, 1, "dtype sample_size seed"},
    {"RandomNormal", Drawn<NormalDraws>, 0, 0, "dtype mean scale seed shape"},
    {"RandomNormalLike", Drawn<NormalDraws>, 1, 1, "dtype mean scale seed"},
    {"RandomUniform", Drawn<UniformDraws>, 0, 0, "dtype high low seed shape"},
    {"RandomUniformLike", Drawn<UniformDraws>, 1, 1, "dtype high low seed"},
});

}  // namespace

absl::Span<const OnnxLowering> RandomLowerings() { return kRandomOps; }

}  // namespace thimble
