// Arithmetic, comparisons, casts and activations.
#include <array>
#include <cmath>
#include <limits>

#include "ir/onnx/idioms.h"
#include "ir/onnx/lowerings.h"
#include "ir/status.h"

namespace thimble {
namespace {

using enum ScalarOp;

// Before opset 7, the second operand is aligned at `axis` and not at the end.
ValueId SecondOperand(OnnxCall& c) {
  if (!c.Flag("broadcast") || !c.HasAttribute("axis")) return c.In(1);
  const int rank = c.b.rank(c.In(0));
  const int64_t axis = c.Int("axis");
  return AlignAt(c.b, c.In(1), axis < 0 ? axis + rank : axis, rank);
}

template <ScalarOp kOp>
OnnxResult Unary(OnnxCall& c) {
  return c.b.Map(kOp, {c.In(0)});
}

template <ScalarOp kOp>
OnnxResult Binary(OnnxCall& c) {
  return c.b.Map(kOp, {c.In(0), SecondOperand(c)});
}

template <ScalarOp kOp>
OnnxResult Swapped(OnnxCall& c) {
  return c.b.Map(kOp, {SecondOperand(c), c.In(0)});
}

ValueId Combine(OnnxCall& c, ScalarOp op) {
  ValueId result = c.In(0);
  for (size_t i = 1; i < c.inputs().size(); ++i) result = c.b.Map(op, {result, c.In(i)});
  return result;
}

template <ScalarOp kOp>
OnnxResult Variadic(OnnxCall& c) {
  return Combine(c, kOp);
}

OnnxResult Mean(OnnxCall& c) {
  const ValueId sum = Combine(c, kAdd);
  return c.b.Div(sum, NumberLike(c.b, sum, static_cast<double>(c.inputs().size())));
}

OnnxResult Pow(OnnxCall& c) {
  Builder& b = c.b;
  const ValueId exponent = SecondOperand(c);
  const DType type = b.dtype(c.In(0));
  DType wide = type;
  if (b.dtype(exponent) != type) {
    if (IsFloat(type) && BitWidth(type) < 32) wide = DType::kF32;
    if (!IsFloat(type)) wide = IsFloat(b.dtype(exponent)) ? DType::kF64 : DType::kI64;
  }
  return b.Cast(b.Map(kPow, {b.Cast(c.In(0), wide), b.Cast(exponent, wide)}), type);
}

// The signs that FloorMod tests cannot be proven of a symbolic remainder, so sizes go directly.
std::optional<ValueId> ModOfSizes(OnnxCall& c) {
  const TensorType& type = c.b.type(c.In(0));
  if (!c.known.IsShapeArithmetic(c.In(0)) || !IsInteger(type.dtype) ||
      c.b.rank(c.In(1)) > type.rank() || ElementCount(c.b.shape(c.In(1))) != 1) {
    return std::nullopt;
  }
  absl::StatusOr<Shape> sizes = c.known.Dims(c.In(0));
  const absl::StatusOr<Shape> divisor = c.known.Dims(c.In(1));
  if (!sizes.ok() || !divisor.ok() || divisor->front().lower_bound() < 1) return std::nullopt;
  for (Dim& size : *sizes) size = size - FloorDiv(size, divisor->front()) * divisor->front();
  return c.known.Emit(type, *sizes);
}

OnnxResult Mod(OnnxCall& c) {
  if (c.Flag("fmod")) return c.b.Map(kRem, {c.In(0), c.In(1)});
  if (const std::optional<ValueId> sizes = ModOfSizes(c)) return *sizes;
  return FloorMod(c.b, c.In(0), c.In(1));
}

OnnxResult BitShift(OnnxCall& c) {
  if (!c.HasAttribute("direction")) return Invalid("attribute 'direction' is missing");
  const bool left = c.Word("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return c.b.Map(left ? kShiftLeft : kShiftRight, {c.In(0), c.In(1)});
}

OnnxResult Reciprocal(OnnxCall& c) { return c.b.Div(c.b.ScalarLike(c.In(0), 1), c.In(0)); }

OnnxResult IsInf(OnnxCall& c) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  Builder& b = c.b;
  const bool positive = c.Flag("detect_positive", true);
  const bool negative = c.Flag("detect_negative", true);
  if (!IsFloat(b.dtype(c.In(0)))) return Invalid("expected floats, but got ", b.type(c.In(0)));
  if (!positive && !negative) return b.Broadcast(b.Scalar(DType::kBool, 0), b.shape(c.In(0)));
  const ValueId x = positive && negative ? b.Map(kAbs, {c.In(0)}) : c.In(0);
  return b.Map(kEqual, {x, b.ScalarLike(x, positive ? kInfinity : -kInfinity)});
}

OnnxResult Where(OnnxCall& c) { return c.b.Select(c.In(0), c.In(1), c.In(2)); }

OnnxResult Cast(OnnxCall& c) {
  ASSIGN_OR_RETURN(const DType type, c.Type("to"));
  return c.b.Cast(c.In(0), type);
}

OnnxResult CastLike(OnnxCall& c) { return c.b.Cast(c.In(0), c.b.dtype(c.In(1))); }

OnnxResult Identity(OnnxCall& c) { return c.In(0); }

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
  if (c.training == nullptr) return Unsupported("random ops are supported only in training");
  if (!(ratio > 0 && ratio < 1)) return Invalid("the ratio is ", ratio, ", but must be in [0, 1)");
  const ValueId bits = c.training->DrawBits(b, x, static_cast<uint64_t>(c.Int("seed", 0)));
  const ValueId keep = b.Map(kLessEqual, {b.Scalar(DType::kU32, std::floor(ratio * 0x1p32)), bits});
  if (c.Wants(1)) c.Set(1, b.Cast(keep, mask));
  const ValueId scaled = b.Mul(x, NumberLike(b, x, 1 / (1 - ratio)));
  return b.Select(keep, scaled, b.ScalarLike(x, 0));
}

OnnxResult Clip(OnnxCall& c) {
  ValueId x = c.In(0);
  const auto limit = [&](ScalarOp op, std::string_view attribute, size_t input) {
    if (c.HasAttribute(attribute)) x = c.b.Map(op, {x, NumberLike(c.b, x, c.Float(attribute))});
    if (c.Has(input)) x = c.b.Map(op, {x, c.ScalarIn(input)});
  };
  limit(kMax, "min", 1);
  limit(kMin, "max", 2);
  return x;
}

OnnxResult Relu(OnnxCall& c) { return c.b.Map(kMax, {c.In(0), c.b.ScalarLike(c.In(0), 0)}); }

// `x` where it is positive, else `other`. At 0 the two meet, and the slope is PyTorch's.
ValueId PositiveOr(Builder& b, ValueId x, ValueId other) {
  return b.Select(b.Map(kLessEqual, {x, b.ScalarLike(x, 0)}), other, x);
}

OnnxResult LeakyRelu(OnnxCall& c) {
  return PositiveOr(c.b, c.In(0), Times(c.b, c.In(0), c.Float("alpha", 0.01F)));
}

OnnxResult PRelu(OnnxCall& c) {
  Builder& b = c.b;
  const ValueId x = c.In(0);
  ValueId slope = c.In(1);
  // Before opset 7, a vector holds one slope for each channel.
  if (c.opset < 7 && b.rank(slope) == 1 && b.rank(x) > 1) slope = AlignAt(b, slope, 1, b.rank(x));
  return b.Conform(PositiveOr(b, x, b.Mul(x, slope)), b.shape(x));
}

ValueId ExponentialUnit(Builder& b, ValueId x, ValueId exponent, double alpha) {
  return PositiveOr(b, x, Times(b, b.Map(kExpm1, {exponent}), alpha));
}

OnnxResult Elu(OnnxCall& c) { return ExponentialUnit(c.b, c.In(0), c.In(0), c.Float("alpha", 1)); }

OnnxResult Celu(OnnxCall& c) {
  const double alpha = c.Float("alpha", 1);
  return ExponentialUnit(c.b, c.In(0), c.b.Div(c.In(0), NumberLike(c.b, c.In(0), alpha)), alpha);
}

OnnxResult Selu(OnnxCall& c) {
  const double alpha = c.Float("alpha", c.opset < 6 ? 1.6732F : 1.67326319F);
  const double gamma = c.Float("gamma", c.opset < 6 ? 1.0507F : 1.05070102F);
  return Times(c.b, ExponentialUnit(c.b, c.In(0), c.In(0), alpha), gamma);
}

OnnxResult ThresholdedRelu(OnnxCall& c) {
  const ValueId x = c.In(0);
  const ValueId above = c.b.Map(kLess, {NumberLike(c.b, x, c.Float("alpha", 1)), x});
  return c.b.Select(above, x, c.b.ScalarLike(x, 0));
}

ValueId Ramp(Builder& b, ValueId x, double slope, double offset) {
  const ValueId scaled = Times(b, x, slope);
  const ValueId line = b.Add(scaled, NumberLike(b, x, offset));
  const ValueId zero = b.ScalarLike(x, 0);
  return Clamp(b, line, zero, b.ScalarLike(x, 1));
}

OnnxResult HardSigmoid(OnnxCall& c) {
  return Ramp(c.b, c.In(0), c.Float("alpha", 0.2F), c.Float("beta", 0.5));
}

OnnxResult HardSwish(OnnxCall& c) { return c.b.Mul(c.In(0), Ramp(c.b, c.In(0), 1.0 / 6, 0.5)); }

// log(1 + exp(x)), in the form that cannot overflow. With max and abs, its slope at 0 would be 0.
ValueId SoftplusOf(Builder& b, ValueId x) {
  const ValueId negative = b.Map(kLess, {x, b.ScalarLike(x, 0)});
  const ValueId tail = b.Map(kLog1p, {b.Map(kExp, {b.Select(negative, x, b.Map(kNeg, {x}))})});
  return b.Select(negative, tail, b.Add(x, tail));
}

OnnxResult Softplus(OnnxCall& c) { return SoftplusOf(c.b, c.In(0)); }

OnnxResult Mish(OnnxCall& c) {
  return c.b.Mul(c.In(0), c.b.Map(kTanh, {SoftplusOf(c.b, c.In(0))}));
}

OnnxResult Softsign(OnnxCall& c) {
  const ValueId magnitude = c.b.Map(kAbs, {c.In(0)});
  return c.b.Div(c.In(0), c.b.Add(magnitude, c.b.ScalarLike(magnitude, 1)));
}

OnnxResult Swish(OnnxCall& c) {
  return c.b.Mul(c.In(0), c.b.Map(kSigmoid, {Times(c.b, c.In(0), c.Float("alpha", 1))}));
}

OnnxResult Gelu(OnnxCall& c) {
  return c.b.Map(c.Word("approximate", {"none", "tanh"}) == "tanh" ? kGeluTanh : kGelu, {c.In(0)});
}

OnnxResult Shrink(OnnxCall& c) {
  Builder& b = c.b;
  const DType type = b.dtype(c.In(0));
  const ValueId x = b.Cast(c.In(0), IsFloat(type) ? type : DType::kF64);
  const double lambda = c.Float("lambd", 0.5);
  const ValueId bias = b.ScalarLike(x, c.Float("bias", 0));
  const ValueId above = b.Map(kLess, {b.ScalarLike(x, lambda), x});
  const ValueId below = b.Map(kLess, {x, b.ScalarLike(x, -lambda)});
  const ValueId upper = b.Map(kSelect, {above, b.Sub(x, bias), b.ScalarLike(x, 0)});
  return b.Cast(b.Select(below, b.Add(x, bias), upper), type);
}

constexpr std::string_view kLegacy = "axis broadcast";
constexpr size_t kAny = OnnxLowering::kAny;

constexpr auto kElementwiseOps = std::to_array<OnnxLowering>({
    {"Abs", Unary<kAbs>},
    {"Acos", Unary<kAcos>},
    {"Acosh", Unary<kAcosh>},
    {"Add", Binary<kAdd>, 2, 2, kLegacy},
    {"And", Binary<kAnd>, 2, 2, kLegacy},
    {"Asin", Unary<kAsin>},
    {"Asinh", Unary<kAsinh>},
    {"Atan", Unary<kAtan>},
    {"Atanh", Unary<kAtanh>},
    {"BitShift", BitShift, 2, 2, "direction"},
    {"BitwiseAnd", Binary<kAnd>, 2, 2},
    {"BitwiseNot", Unary<kNot>},
    {"BitwiseOr", Binary<kOr>, 2, 2},
    {"BitwiseXor", Binary<kXor>, 2, 2},
    // `round_mode` and `saturate` concern only the 8-bit floats.
    {"Cast", Cast, 1, 1, "round_mode saturate to"},
    {"CastLike", CastLike, 2, 2, "round_mode saturate"},
    {"Ceil", Unary<kCeil>},
    {"Celu", Celu, 1, 1, "alpha"},
    {"Clip", Clip, 1, 3, "max min"},
    {"Cos", Unary<kCos>},
    {"Cosh", Unary<kCosh>},
    {"Div", Binary<kDiv>, 2, 2, kLegacy},
    {"Dropout", Dropout, 1, 3, "is_test ratio seed"},
    {"Elu", Elu, 1, 1, "alpha"},
    {"Equal", Binary<kEqual>, 2, 2, kLegacy},
    {"Erf", Unary<kErf>},
    {"Exp", Unary<kExp>},
    {"Floor", Unary<kFloor>},
    {"Gelu", Gelu, 1, 1, "approximate"},
    {"Greater", Swapped<kLess>, 2, 2, kLegacy},
    {"GreaterOrEqual", Swapped<kLessEqual>, 2, 2},
    {"HardSigmoid", HardSigmoid, 1, 1, "alpha beta"},
    {"HardSwish", HardSwish},
    {"Identity", Identity},
    {"IsInf", IsInf, 1, 1, "detect_negative detect_positive"},
    {"IsNaN", Unary<kIsNan>},
    {"LeakyRelu", LeakyRelu, 1, 1, "alpha"},
    {"Less", Binary<kLess>, 2, 2, kLegacy},
    {"LessOrEqual", Binary<kLessEqual>, 2, 2},
    {"Log", Unary<kLog>},
    {"Max", Variadic<kMax>, 1, kAny},
    {"Mean", Mean, 1, kAny, "", OnnxLowering::kWide},
    {"Min", Variadic<kMin>, 1, kAny},
    {"Mish", Mish},
    {"Mod", Mod, 2, 2, "fmod"},
    {"Mul", Binary<kMul>, 2, 2, kLegacy},
    {"Neg", Unary<kNeg>},
    {"Not", Unary<kNot>},
    {"Or", Binary<kOr>, 2, 2, kLegacy},
    {"PRelu", PRelu, 2, 2},
    {"Pow", Pow, 2, 2, kLegacy},
    {"Reciprocal", Reciprocal},
    {"Relu", Relu},
    {"Round", Unary<kRound>},
    {"Selu", Selu, 1, 1, "alpha gamma"},
    {"Shrink", Shrink, 1, 1, "bias lambd"},
    {"Sigmoid", Unary<kSigmoid>},
    {"Sign", Unary<kSign>},
    {"Sin", Unary<kSin>},
    {"Sinh", Unary<kSinh>},
    {"Softplus", Softplus},
    {"Softsign", Softsign},
    {"Sqrt", Unary<kSqrt>},
    {"Sub", Binary<kSub>, 2, 2, kLegacy},
    {"Sum", Variadic<kAdd>, 1, kAny, "", OnnxLowering::kWide},
    {"Swish", Swish, 1, 1, "alpha"},
    {"Tan", Unary<kTan>},
    {"Tanh", Unary<kTanh>},
    {"ThresholdedRelu", ThresholdedRelu, 1, 1, "alpha"},
    {"Where", Where, 3, 3},
    {"Xor", Binary<kXor>, 2, 2, kLegacy},
});

}  // namespace

absl::Span<const OnnxLowering> ElementwiseLowerings() { return kElementwiseOps; }

}  // namespace thimble
