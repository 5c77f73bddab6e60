#include "ir/dtype.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

namespace thimble {
namespace {

struct DTypeInfo {
  std::string_view name;
  int bits;
};

constexpr auto kDTypes = std::to_array<DTypeInfo>({
    {"f32", 32},   {"f64", 64},       {"f16", 16},   {"bf16", 16},    {"i8", 8},
    {"i16", 16},   {"i32", 32},       {"i64", 64},   {"u8", 8},       {"u16", 16},
    {"u32", 32},   {"u64", 64},       {"bool", 8},   {"f8e4m3fn", 8}, {"f8e4m3fnuz", 8},
    {"f8e5m2", 8}, {"f8e5m2fnuz", 8}, {"f8e8m0", 8}, {"f4e2m1", 8},   {"i4", 8},
    {"u4", 8},     {"i2", 8},         {"u2", 8},
});
static_assert(kDTypes.size() == kDTypeCount);

// Rounds once, straight from double, to a 16-bit IEEE format with `fraction` stored bits.
uint16_t RoundTo16Bits(double value, int fraction) {
  const int bias = (1 << (14 - fraction)) - 1;
  const int infinity = (2 * bias + 1) << fraction;
  const int sign = std::signbit(value) ? 0x8000 : 0;
  if (std::isnan(value)) return static_cast<uint16_t>(sign | infinity | (1 << (fraction - 1)));
  const int exponent = std::max(std::ilogb(value), 1 - bias);
  if (exponent > bias) return static_cast<uint16_t>(sign | infinity);
  // The leading bit, and any carry out of the fraction, add to the exponent field.
  const int digits = static_cast<int>(std::rint(std::ldexp(std::abs(value), fraction - exponent)));
  return static_cast<uint16_t>(sign | (((exponent + bias - 1) << fraction) + digits));
}

}  // namespace

std::string_view Name(DType type) { return kDTypes[static_cast<size_t>(type)].name; }

int BitWidth(DType type) { return kDTypes[static_cast<size_t>(type)].bits; }

std::optional<DType> ParseDType(std::string_view name) {
  const auto* found = std::ranges::find(kDTypes, name, &DTypeInfo::name);
  if (found == kDTypes.end()) return std::nullopt;
  return static_cast<DType>(found - kDTypes.begin());
}

Float16 Float16::From(double value) { return {RoundTo16Bits(value, 10)}; }

Float16::operator float() const {
  const int exponent = (bits >> 10) & 31;
  const int fraction = bits & 1023;
  float magnitude = std::numeric_limits<float>::quiet_NaN();
  if (exponent == 0) {
    magnitude = static_cast<float>(fraction) * 0x1p-24f;
  } else if (exponent < 31) {
    magnitude = std::bit_cast<float>(((exponent + 112) << 23) | (fraction << 13));
  } else if (fraction == 0) {
    magnitude = std::numeric_limits<float>::infinity();
  }
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

BFloat16 BFloat16::From(double value) { return {RoundTo16Bits(value, 7)}; }

BFloat16::operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

}  // namespace thimble
