#include "ir/eval/scalar.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "absl/log/log.h"
#include "ir/compact.h"

namespace thimble::eval {
namespace {

Scalar Truth(bool value) { return Scalar::OfInteger(value ? 1 : 0); }

Scalar Round(double value, DType type) {
  if (type == DType::kF32) return Scalar::OfReal(static_cast<float>(value));
  if (type == DType::kF16) return Scalar::OfReal(static_cast<float>(Float16::From(value)));
  if (type == DType::kBF16) return Scalar::OfReal(static_cast<float>(BFloat16::From(value)));
  return Scalar::OfReal(value);
}

// The low bits that `type` holds, extended again.
Scalar Wrap(uint64_t bits, DType type) {
  const int spare = type == DType::kBool ? 63 : 64 - BitWidth(type);
  const Scalar top = {bits << spare};
  return IsSignedInteger(type) ? Scalar::OfInteger(top.integer() >> spare)
                               : Scalar{top.bits >> spare};
}

Scalar FloatToInteger(double value, DType to) {
  if (std::isnan(value)) return {};
  const int digits = BitWidth(to) - (IsSignedInteger(to) ? 1 : 0);
  const uint64_t highest = ~uint64_t{0} >> (64 - digits);
  const double limit = std::ldexp(1.0, digits);
  if (value >= limit) return {highest};
  if (!IsSignedInteger(to)) return {static_cast<uint64_t>(std::max(value, 0.0))};
  return Scalar::OfInteger(static_cast<int64_t>(std::max(value, -limit)));
}

Scalar IntegerToFloat(Scalar x, DType from, DType to) {
  const bool negative = IsSignedInteger(from) && x.integer() < 0;
  uint64_t magnitude = negative ? -x.bits : x.bits;
  // On the way to a narrower float, the bits that a double would drop become one sticky bit, or the
  // value would be rounded twice.
  constexpr uint64_t kDropped = 0x7ff;
  if (to != DType::kF64 && magnitude >> 53 != 0 && (magnitude & kDropped) != 0) {
    magnitude = (magnitude & ~kDropped) | (kDropped + 1);
  }
  const auto value = static_cast<double>(magnitude);
  return Round(negative ? -value : value, to);
}

double ApplyToReals(ScalarOp op, double a, double b) {
  using enum ScalarOp;
  switch (op) {
      // clang-format off
    case kNeg: return -a;
    case kAbs: return std::abs(a);
    case kSign: return std::isnan(a) ? a : (a > 0 ? 1 : 0) - (a < 0 ? 1 : 0);
    case kAdd: return a + b;
    case kSub: return a - b;
    case kMul: return a * b;
    case kDiv: return a / b;
    case kRem: return std::fmod(a, b);
    case kPow: return std::pow(a, b);
    case kMin: return std::isnan(b) || b < a ? b : a;
    case kMax: return std::isnan(b) || b > a ? b : a;
    case kFloor: return std::floor(a);
    case kCeil: return std::ceil(a);
    case kRound: return std::nearbyint(a);
    case kSqrt: return std::sqrt(a);
    case kExp: return std::exp(a);
    case kExpm1: return std::expm1(a);
    case kLog: return std::log(a);
    case kLog1p: return std::log1p(a);
    case kSin: return std::sin(a);
    case kCos: return std::cos(a);
    case kTan: return std::tan(a);
    case kAsin: return std::asin(a);
    case kAcos: return std::acos(a);
    case kAtan: return std::atan(a);
    case kSinh: return std::sinh(a);
    case kCosh: return std::cosh(a);
    case kTanh: return std::tanh(a);
    case kAsinh: return std::asinh(a);
    case kAcosh: return std::acosh(a);
    case kAtanh: return std::atanh(a);
    case kErf: return std::erf(a);
    case kSigmoid: return 1 / (1 + std::exp(-a));
    // clang-format on
    case kGelu:
      return a / 2 * (1 + std::erf(a / std::numbers::sqrt2));
    case kGeluTanh:
      return a / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (a + 0.044715 * a * a * a)));
    default:
      LOG(FATAL) << Name(op) << " does not give a float";
  }
}

Scalar ApplyToFloats(ScalarOp op, DType type, double a, double b) {
  switch (op) {
    case ScalarOp::kEqual:
      return Truth(a == b);
    case ScalarOp::kLess:
      return Truth(a < b);
    case ScalarOp::kLessEqual:
      return Truth(a <= b);
    case ScalarOp::kIsNan:
      return Truth(std::isnan(a));
    default:
      return Round(ApplyToReals(op, a, b), type);
  }
}

uint64_t Power(uint64_t base, uint64_t exponent) {
  uint64_t result = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) {
    if ((exponent & 1) != 0) result *= base;
  }
  return result;
}

// Works on unsigned bits and magnitudes, whose overflow is defined. The caller wraps the result.
uint64_t ApplyToIntegers(ScalarOp op, DType type, uint64_t a, uint64_t b) {
  using enum ScalarOp;
  const bool a_negative = IsSignedInteger(type) && a >> 63 != 0;
  const bool b_negative = IsSignedInteger(type) && b >> 63 != 0;
  const auto negated_if = [](bool negate, uint64_t x) { return negate ? -x : x; };
  const uint64_t a_magnitude = negated_if(a_negative, a);
  const uint64_t b_magnitude = negated_if(b_negative, b);
  const bool less = a_negative == b_negative ? a < b : a_negative;
  switch (op) {
      // clang-format off
    case kNeg: return -a;
    case kAbs: return a_magnitude;
    case kSign: return negated_if(a_negative, a != 0 ? 1 : 0);
    case kAdd: return a + b;
    case kSub: return a - b;
    case kMul: return a * b;
    case kDiv: return b == 0 ? 0 : negated_if(a_negative != b_negative, a_magnitude / b_magnitude);
    case kRem: return b == 0 ? 0 : negated_if(a_negative, a_magnitude % b_magnitude);
    case kPow: return b_negative && a_magnitude != 1 ? 0 : Power(a, b_magnitude);
    case kMin: return less ? a : b;
    case kMax: return less ? b : a;
    case kEqual: return a == b ? 1 : 0;
    case kLess: return less ? 1 : 0;
    case kLessEqual: return less || a == b ? 1 : 0;
    case kNot: return ~a;
    case kAnd: return a & b;
    case kOr: return a | b;
    case kXor: return a ^ b;
    case kShiftLeft: return b < 64 ? a << b : 0;
    // clang-format on
    case kShiftRight: {
      const uint64_t fill = a_negative ? ~uint64_t{0} : 0;
      return b < 64 ? ((a ^ fill) >> b) ^ fill : fill;
    }
    default:
      LOG(FATAL) << Name(op) << " does not take integers";
  }
}

Scalar Bitcast(Scalar x, DType from) {
  if (from == DType::kF32) {
    return Scalar::OfInteger(std::bit_cast<int32_t>(static_cast<float>(x.real())));
  }
  if (from != DType::kI32) return x;
  return Scalar::OfReal(std::bit_cast<float>(static_cast<uint32_t>(x.bits)));
}

}  // namespace

void Load(const Tensor& tensor, int64_t offset, int64_t stride, absl::Span<Scalar> values) {
  VisitDType(tensor.dtype(), [&]<typename T>(std::type_identity<T>) {
    const T* elements = reinterpret_cast<const T*>(tensor.data());
    for (Scalar& value : values) {
      if constexpr (std::is_integral_v<T>) {
        value = {static_cast<uint64_t>(+elements[offset])};
      } else if constexpr (std::is_floating_point_v<T>) {
        value = Scalar::OfReal(elements[offset]);
      } else {
        value = Scalar::OfReal(static_cast<float>(elements[offset]));
      }
      offset += stride;
    }
  });
}

void Store(absl::Span<const Scalar> values, Tensor& tensor, int64_t offset) {
  VisitDType(tensor.dtype(), [&]<typename T>(std::type_identity<T>) {
    T* element = reinterpret_cast<T*>(tensor.data()) + offset;
    for (const Scalar value : values) {
      if constexpr (std::is_integral_v<T>) {
        *element++ = static_cast<T>(value.bits);
      } else if constexpr (std::is_floating_point_v<T>) {
        *element++ = static_cast<T>(value.real());
      } else {
        *element++ = T::From(value.real());
      }
    }
  });
}

Scalar Load(const Tensor& tensor, int64_t offset) {
  Scalar value;
  Load(tensor, offset, 0, absl::MakeSpan(&value, 1));
  return value;
}

void Store(Scalar value, Tensor& tensor, int64_t offset) {
  Store(absl::MakeConstSpan(&value, 1), tensor, offset);
}

Scalar Cast(Scalar x, DType from, DType to) {
  if (IsCompact(from)) {
    return Scalar::OfReal(DecodeCompact(FormatOf(from), static_cast<uint32_t>(x.bits)));
  }
  if (IsCompact(to)) return {EncodeCompact(FormatOf(to), static_cast<float>(x.real()))};
  if (to == DType::kBool) return Truth(IsFloat(from) ? x.real() != 0 : x.bits != 0);
  if (IsFloat(from)) return IsFloat(to) ? Round(x.real(), to) : FloatToInteger(x.real(), to);
  return IsFloat(to) ? IntegerToFloat(x, from, to) : Wrap(x.bits, to);
}

Scalar Apply(ScalarOp op, DType type, Scalar a, Scalar b) {
  if (op == ScalarOp::kBitcast) return Bitcast(a, type);
  return IsFloat(type) ? ApplyToFloats(op, type, a.real(), b.real())
                       : Wrap(ApplyToIntegers(op, type, a.bits, b.bits), type);
}

}  // namespace thimble::eval
