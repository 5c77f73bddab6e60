// Arithmetic, comparisons, casts and activations.
#include <array>
#include <cmath>
#include <limits>

#include "ir/onnx/convert.h"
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
  return OnnxCast(c, c.In(0), type);
}

OnnxResult CastLike(OnnxCall& c) { return OnnxCast(c, c.In(0), c.b.dtype(c.In(1))); }

// An integer whose low bits are those of `x`. A 16-bit float goes by way of f32, where a NaN
// may change its bits.
ValueId BitsOf(Builder& b, ValueId x) {
  const DType type = b.dtype(x);
  if (!IsFloat(type)) return x;
  if (!IsNarrowFloat(type)) return b.Map(kBitcast, {x});
  const auto number = [&](double value) { return b.Scalar(DType::kI32, value); };
  const ValueId wide = b.Cast(x, DType::kF32);
  const ValueId bits = b.Map(kBitcast, {wide});
  const ValueId top = b.Map(kShiftRight, {bits, number(16)});
  if (type == DType::kBF16) return top;
  const ValueId size = b.Map(kAbs, {wide});
  const ValueId shifted = b.Map(kShiftRight, {b.Map(kAnd, {bits, number(0x7fffffff)}), number(13)});
  const ValueId normal =
      b.Select(b.Map(kLess, {shifted, number(255 << 10)}), b.Sub(shifted, number(112 << 10)),
               b.Sub(shifted, number(224 << 10)));
  const ValueId magnitude = b.Select(b.Map(kLess, {size, b.ScalarLike(size, 0x1p-14)}),
                                     b.Cast(Times(b, size, 0x1p24), DType::kI32), normal);
  return b.Map(kOr, {magnitude, b.Map(kAnd, {top, number(0x8000)})});
}

// The other way.
ValueId FromBits(Builder& b, ValueId bits, DType type) {
  if (!IsFloat(type)) return b.Cast(bits, type);
  bits = b.Cast(bits, type == DType::kF64 ? DType::kI64 : DType::kI32);
  if (!IsNarrowFloat(type)) return b.Map(kBitcast, {bits});
  const auto number = [&](double value) { return b.Scalar(DType::kI32, value); };
  const ValueId top = b.Map(kShiftLeft, {bits, number(16)});
  if (type == DType::kBF16) return b.Cast(b.Map(kBitcast, {top}), type);
  const ValueId size = b.Map(kAnd, {bits, number(0x7fff)});
  const ValueId bias =
      b.Select(b.Map(kLess, {size, number(31 << 10)}), number(112 << 10), number(224 << 10));
  const ValueId tiny = b.Map(kBitcast, {Times(b, b.Cast(size, DType::kF32), 0x1p-24)});
  const ValueId magnitude = b.Select(b.Map(kLess, {size, number(1 << 10)}), tiny,
                                     b.Map(kShiftLeft, {b.Add(size, bias), number(13)}));
  return b.Cast(b.Map(kBitcast, {b.Map(kOr, {magnitude, b.Map(kAnd, {top, number(-0x1p31)})})}),
                type);
}

OnnxResult BitCast(OnnxCall& c) {
  const DType from = c.b.dtype(c.In(0));
  ASSIGN_OR_RETURN(const DType to, c.Type("to"));
  if (from == to) return c.In(0);
  if (IsCompact(from) || IsCompact(to)) {
    return Unsupported("reading ", from, " as ", to, " is not supported");
  }
  if (BitWidth(from) != BitWidth(to)) return Invalid(from, " and ", to, " differ in width");
  return FromBits(c.b, BitsOf(c.b, c.In(0)), to);
}

OnnxResult Identity(OnnxCall& c) { return c.In(0); }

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
    {"BitCast", BitCast, 1, 1, "to"},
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
