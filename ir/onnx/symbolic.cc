#include "ir/onnx/symbolic.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace thimble {
namespace {

using Result = std::optional<SymbolicNumber>;

// Up to this, an f32 holds every integer, and no quotient rounds to an integer that it is not.
constexpr int64_t kExactInFloat = int64_t{1} << 23;
constexpr int64_t kMaxDenominator = 1024;

bool IsExact(const SymbolicNumber& x) {
  return x.denominator.is_static() &&
         std::has_single_bit(static_cast<uint64_t>(x.denominator.value()));
}

// Dim saturates where tensors wrap, so arithmetic stays away from the numbers that mean "no end".
bool IsHuge(const Dim& x) {
  return x.lower_bound() > kMaxElements || x.upper_bound() < -kMaxElements;
}

Dim IsLess(const Dim& a, const Dim& b) { return Min(Max(b - a, 0), 1); }

Dim IsEqual(const Dim& a, const Dim& b) {
  return ProvablyDifferent(a, b) ? 0 : 1 - IsLess(a, b) - IsLess(b, a);
}

// Requires b >= 0.
Dim Truncate(const Dim& a, const Dim& b) {
  return b == 1 ? a : FloorDiv(Max(a, 0), b) - FloorDiv(Max(-a, 0), b);
}

// For operands that are integers or bools.
std::optional<Dim> ApplyToIntegers(ScalarOp op, DType result, const Dim& a, const Dim& b) {
  const bool logical = result == DType::kBool;
  switch (op) {
    case ScalarOp::kDiv:
    case ScalarOp::kRem: {
      const bool negative = b.upper_bound() < 0;
      if (b == 0 || (!negative && b.lower_bound() < 0)) return std::nullopt;
      const Dim quotient = negative ? Truncate(-a, -b) : Truncate(a, b);
      return op == ScalarOp::kDiv ? quotient : a - quotient * b;
    }
    case ScalarOp::kNot:
      return logical ? std::optional(1 - a) : std::nullopt;
    case ScalarOp::kAnd:
      return logical ? std::optional(Min(a, b)) : std::nullopt;
    case ScalarOp::kOr:
      return logical ? std::optional(Max(a, b)) : std::nullopt;
    case ScalarOp::kXor:
      return logical ? std::optional(Max(a, b) - Min(a, b)) : std::nullopt;
    default:
      return std::nullopt;
  }
}

// For operands that are exact. A unary op has `b` equal to `a`.
Result ApplyToExact(ScalarOp op, DType result, const SymbolicNumber& a, const SymbolicNumber& b) {
  const Dim common = Max(a.denominator, b.denominator);
  const Dim x = a.numerator * FloorDiv(common, a.denominator);
  const Dim y = b.numerator * FloorDiv(common, b.denominator);
  switch (op) {
    case ScalarOp::kMin:
      return {{Min(x, y), common}};
    case ScalarOp::kMax:
      return {{Max(x, y), common}};
    case ScalarOp::kEqual:
      return {{IsEqual(x, y)}};
    case ScalarOp::kLess:
      return {{IsLess(x, y)}};
    case ScalarOp::kLessEqual:
      return {{1 - IsLess(y, x)}};
    default:
      break;
  }
  if (IsHuge(x) || IsHuge(y)) return std::nullopt;
  switch (op) {
    case ScalarOp::kNeg:
      return {{-x, common}};
    case ScalarOp::kAbs:
      return {{Max(x, -x), common}};
    case ScalarOp::kAdd:
      return {{x + y, common}};
    case ScalarOp::kSub:
      return {{x - y, common}};
    case ScalarOp::kMul: {
      const Dim product = a.numerator * b.numerator;
      return IsHuge(product) ? Result() : Result({product, a.denominator * b.denominator});
    }
    default:
      break;
  }
  if (IsFloat(result)) {
    return op == ScalarOp::kDiv && y.lower_bound() >= 0 && y != 0 ? Result({x, y}) : Result();
  }
  const std::optional<Dim> number = ApplyToIntegers(op, result, x, y);
  return number ? Result({*number}) : Result();
}

Result Apply(ScalarOp op, DType result, absl::Span<const SymbolicNumber> operands) {
  const auto& [numerator, denominator] = operands[0];
  if (op == ScalarOp::kBitcast) return std::nullopt;
  if (op == ScalarOp::kFloor) return {{FloorDiv(numerator, denominator)}};
  if (op == ScalarOp::kCeil) return {{CeilDiv(numerator, denominator)}};
  if (op == ScalarOp::kCast) {
    if (result == DType::kBool) return {{1 - IsEqual(numerator, 0)}};
    return IsFloat(result) ? operands[0] : SymbolicNumber{Truncate(numerator, denominator)};
  }
  if (op == ScalarOp::kSelect) {
    if (numerator.is_static()) return operands[numerator != 0 ? 1 : 2];
    for (const SymbolicNumber& side : operands.subspan(1)) {
      if (side.denominator != 1 || IsHuge(side.numerator)) return std::nullopt;
    }
    return {{numerator * operands[1].numerator + (1 - numerator) * operands[2].numerator}};
  }
  if (!std::ranges::all_of(operands, IsExact)) return std::nullopt;
  return ApplyToExact(op, result, operands.front(), operands.back());
}

// Whether `x` can lie from `low` to `high`, which is then required.
bool Confine(Builder& builder, const Dim& x, int64_t low, int64_t high) {
  if (ProvablyAtMost(x + 1, low) || ProvablyAtMost(high, x - 1)) return false;
  builder.RequireAtMost(low, x);
  builder.RequireAtMost(x, high);
  return true;
}

bool Fits(Builder& builder, const SymbolicNumber& x, DType type) {
  switch (type) {
    case DType::kBool:
    case DType::kI64:
      return true;
    case DType::kI32:
      return Confine(builder, x.numerator, std::numeric_limits<int32_t>::min(),
                     std::numeric_limits<int32_t>::max());
    case DType::kF32:
    case DType::kF64:
      return Confine(builder, x.denominator, 1, kExactInFloat) &&
             Confine(builder, x.numerator, -kExactInFloat, kExactInFloat);
    default:
      return false;
  }
}

}  // namespace

std::optional<SymbolicNumber> ToSymbolic(const Tensor& tensor, int64_t index) {
  if (tensor.dtype() == DType::kI64) return {{tensor.values<int64_t>()[index]}};
  const double value = tensor.GetAsDouble(index);
  const auto limit = static_cast<double>(IsFloat(tensor.dtype()) ? kExactInFloat : kMaxElements);
  for (int64_t denominator = 1; denominator <= kMaxDenominator; denominator *= 2) {
    const double numerator = value * static_cast<double>(denominator);
    if (numerator == std::floor(numerator) && std::abs(numerator) <= limit) {
      return {{static_cast<int64_t>(numerator), denominator}};
    }
  }
  return std::nullopt;
}

std::optional<SymbolicNumber> ApplySymbolic(Builder& builder, ScalarOp op, DType result,
                                            absl::Span<const SymbolicNumber> operands) {
  Result number = Apply(op, result, operands);
  if (!number || IsUnwieldy(number->numerator) || !Fits(builder, *number, result)) {
    return std::nullopt;
  }
  return number;
}

bool IsUnwieldy(const Dim& dim) { return !dim.is_static() && dim.ToString().size() > 1000; }

}  // namespace thimble
