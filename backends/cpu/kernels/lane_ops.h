// Each scalar op on one element, free of branches where possible, so that a loop over it becomes
// vector code for whichever instruction set it is inlined into.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>
#include <type_traits>

#include "ir/scalar_op.h"

namespace thimble {

// The type in which arithmetic on T wraps around, and is not promoted to a signed int.
template <typename T>
using Wrapping = std::conditional_t<std::is_floating_point_v<T>, T,
                                    std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>>;

template <typename T>
bool IsNanLane(T x) {
  if constexpr (std::is_floating_point_v<T>) return std::isnan(x);
  return false;
}

inline float Widen(BFloat16 x) { return std::bit_cast<float>(uint32_t{x.bits} << 16); }

inline float Widen(Float16 x) {
  const uint32_t magnitude = x.bits & 0x7FFFu;
  const uint32_t bias = magnitude >= 0x7C00u ? 224u << 23 : 112u << 23;
  const uint32_t bits =
      magnitude < 0x400u
          ? std::bit_cast<uint32_t>(static_cast<float>(static_cast<int>(magnitude)) * 0x1p-24f)
          : (magnitude << 13) + bias;
  return std::bit_cast<float>(bits | (x.bits & 0x8000u) << 16);
}

// Drops the low `count` bits, rounding to nearest with ties to even.
inline uint32_t RoundOff(uint32_t bits, int count) {
  return (bits + (1u << (count - 1)) - 1 + ((bits >> count) & 1)) >> count;
}

template <typename Narrow>
Narrow NarrowFloat(float x) {
  const auto bits = std::bit_cast<uint32_t>(x);
  const uint32_t magnitude = bits & 0x7FFFFFFFu;
  uint32_t result = 0;
  if constexpr (std::is_same_v<Narrow, BFloat16>) {
    result = magnitude > 0x7F800000u ? 0x7FC0u : RoundOff(magnitude, 16);
  } else {
    // The last bit of a float near 1/2 is worth 2^-24, as that of a subnormal f16 is.
    const uint32_t subnormal =
        std::bit_cast<uint32_t>(std::abs(x) + 0.5f) - std::bit_cast<uint32_t>(0.5f);
    result = magnitude < (113u << 23) ? subnormal : RoundOff(magnitude - (112u << 23), 13);
    result = magnitude >= (143u << 23) ? 0x7C00u : result;
    result = magnitude > 0x7F800000u ? 0x7E00u : result;
  }
  return {static_cast<uint16_t>(result | ((bits >> 16) & 0x8000u))};
}

// A bool is read as the byte that it is stored in.
template <typename To, typename From>
auto ConvertLane(From x) {
  if constexpr (std::is_class_v<From>) {
    return ConvertLane<To>(Widen(x));
  } else if constexpr (std::is_same_v<To, bool>) {
    return static_cast<uint8_t>(x != 0);
  } else if constexpr (std::is_class_v<To>) {
    // Going through f32 would round twice, unless f32 holds the value exactly.
    if constexpr (std::is_same_v<From, float> || sizeof(From) <= 2) {
      return NarrowFloat<To>(static_cast<float>(x));
    } else {
      return To::From(static_cast<double>(x));
    }
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    using Limits = std::numeric_limits<To>;
    const bool too_low = x <= static_cast<From>(Limits::min());
    const bool too_high = x >= static_cast<From>(Limits::max());
    const auto inside = static_cast<To>(too_low || too_high || IsNanLane(x) ? From{0} : x);
    return too_high ? Limits::max() : (too_low ? Limits::min() : inside);
  } else {
    return static_cast<To>(x);  // NOLINT(bugprone-signed-char-misuse): int8_t holds a number.
  }
}

template <typename T>
T IntegerPower(T base, T exponent) {
  if constexpr (std::is_signed_v<T>) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
  }
  uint64_t result = 1;
  uint64_t square = static_cast<std::make_unsigned_t<T>>(base);
  for (auto bits = static_cast<std::make_unsigned_t<T>>(exponent); bits != 0; bits >>= 1) {
    if ((bits & 1) != 0) result *= square;
    square *= square;
  }
  return static_cast<T>(result);
}

template <ScalarOp kOp, typename T>
T ApplyToIntegers(T x, T y) {
  using enum ScalarOp;
  constexpr unsigned kBits = 8 * sizeof(T);
  const auto count = static_cast<std::make_unsigned_t<T>>(y);
  // Dividing the lowest value by -1 would trap.
  const bool by_minus_one = std::is_signed_v<T> && y == static_cast<T>(-1);
  const auto negated = static_cast<T>(Wrapping<T>{0} - static_cast<Wrapping<T>>(x));
  if constexpr (kOp == kAbs) return std::is_signed_v<T> && x <= 0 ? negated : x;
  if constexpr (kOp == kDiv) return y == 0 ? 0 : (by_minus_one ? negated : x / y);
  if constexpr (kOp == kRem) return y == 0 || by_minus_one ? 0 : x % y;
  if constexpr (kOp == kPow) return IntegerPower(x, y);
  if constexpr (kOp == kNot) return ~x;
  if constexpr (kOp == kAnd) return x & y;
  if constexpr (kOp == kOr) return x | y;
  if constexpr (kOp == kXor) return x ^ y;
  if constexpr (kOp == kShiftLeft) return count < kBits ? static_cast<Wrapping<T>>(x) << count : 0;
  if constexpr (kOp == kShiftRight) return count < kBits ? x >> count : (x >> (kBits - 1)) >> 1;
}

template <ScalarOp kOp, typename T>
T ApplyToFloats(T x, T y) {
  using enum ScalarOp;
  if constexpr (kOp == kAbs) return std::abs(x);
  if constexpr (kOp == kDiv) return x / y;
  if constexpr (kOp == kRem) return std::fmod(x, y);
  if constexpr (kOp == kPow) return std::pow(x, y);
  if constexpr (kOp == kFloor) return std::floor(x);
  if constexpr (kOp == kCeil) return std::ceil(x);
  if constexpr (kOp == kRound) return std::nearbyint(x);
  if constexpr (kOp == kSqrt) return std::sqrt(x);
  if constexpr (kOp == kExp) return std::exp(x);
  if constexpr (kOp == kExpm1) return std::expm1(x);
  if constexpr (kOp == kLog) return std::log(x);
  if constexpr (kOp == kLog1p) return std::log1p(x);
  if constexpr (kOp == kSin) return std::sin(x);
  if constexpr (kOp == kCos) return std::cos(x);
  if constexpr (kOp == kTan) return std::tan(x);
  if constexpr (kOp == kAsin) return std::asin(x);
  if constexpr (kOp == kAcos) return std::acos(x);
  if constexpr (kOp == kAtan) return std::atan(x);
  if constexpr (kOp == kSinh) return std::sinh(x);
  if constexpr (kOp == kCosh) return std::cosh(x);
  if constexpr (kOp == kTanh) return std::tanh(x);
  if constexpr (kOp == kAsinh) return std::asinh(x);
  if constexpr (kOp == kAcosh) return std::acosh(x);
  if constexpr (kOp == kAtanh) return std::atanh(x);
  if constexpr (kOp == kErf) return std::erf(x);
  if constexpr (kOp == kSigmoid) return 1 / (1 + std::exp(-x));
  if constexpr (kOp == kGelu) return x / 2 * std::erfc(-x / std::numbers::sqrt2);
  if constexpr (kOp == kGeluTanh) {
    constexpr double kScale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    return x / (1 + std::exp(-kScale * (x + 0.044715 * x * x * x)));
  }
}

// Any op but cast and select. One of a single operand ignores `y`; a bool result is a byte.
template <ScalarOp kOp, typename T>
auto ApplyToLanes(T x, T y) {
  using enum ScalarOp;
  using W = Wrapping<T>;
  if constexpr (kOp == kNeg) {
    return static_cast<T>(-static_cast<W>(x));
  } else if constexpr (kOp == kSign) {
    return static_cast<T>(x > 0 ? 1 : (std::is_signed_v<T> && x < T{0} ? -1 : x));
  } else if constexpr (kOp == kAdd) {
    return static_cast<T>(static_cast<W>(x) + static_cast<W>(y));
  } else if constexpr (kOp == kSub) {
    return static_cast<T>(static_cast<W>(x) - static_cast<W>(y));
  } else if constexpr (kOp == kMul) {
    return static_cast<T>(static_cast<W>(x) * static_cast<W>(y));
  } else if constexpr (kOp == kMin) {
    return x < y || IsNanLane(x) ? x : y;
  } else if constexpr (kOp == kMax) {
    return x > y || IsNanLane(x) ? x : y;
  } else if constexpr (kOp == kEqual) {
    return static_cast<uint8_t>(x == y);
  } else if constexpr (kOp == kLess) {
    return static_cast<uint8_t>(x < y);
  } else if constexpr (kOp == kLessEqual) {
    return static_cast<uint8_t>(x <= y);
  } else if constexpr (kOp == kIsNan) {
    return static_cast<uint8_t>(IsNanLane(x));
  } else if constexpr (std::is_integral_v<T>) {
    return ApplyToIntegers<kOp>(x, y);
  } else {
    return ApplyToFloats<kOp>(x, y);
  }
}

}  // namespace thimble
