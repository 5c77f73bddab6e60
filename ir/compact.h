// The codes of the compact element types. The conversions have no branch that depends on the value,
// so that loops over them become vector code. This header depends on the standard library alone.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>

#include "ir/dtype.h"

namespace thimble {

struct CompactFormat {
  enum class Kind : uint8_t {
    // A sign, an exponent and a fraction. They differ in what becomes of a value that is too large.
    kInfinite,      // Infinity, as in IEEE 754.
    kFinite,        // NaN, which is the highest code of each sign.
    kUnsignedZero,  // NaN, which takes the place of -0.
    kSaturating,    // The largest value. There is no NaN, which becomes -0.

    // 2^(code - 127), and NaN for 255. A value drops its sign and rounds towards 0.
    kExponent,
    kSigned,
    kUnsigned,
  };

  constexpr bool is_integer() const { return kind >= Kind::kSigned; }
  constexpr uint32_t mask() const { return (1u << bits) - 1; }
  constexpr uint32_t sign() const { return 1u << (bits - 1); }

  Kind kind;
  int bits;
  uint32_t largest;  // The code of the largest finite value.
  int fraction_bits = 0;
  int bias = 0;
};

// `type` must be compact.
constexpr CompactFormat FormatOf(DType type) {
  using enum CompactFormat::Kind;
  constexpr auto kFormats = std::to_array<CompactFormat>({
      {kFinite, 8, 0x7E, 3, 7},
      {kUnsignedZero, 8, 0x7F, 3, 8},
      {kInfinite, 8, 0x7B, 2, 15},
      {kUnsignedZero, 8, 0x7F, 2, 16},
      {kExponent, 8, 0xFE},
      {kSaturating, 4, 7, 1, 1},
      {kSigned, 4, 7},
      {kUnsigned, 4, 15},
      {kSigned, 2, 1},
      {kUnsigned, 2, 3},
  });
  return kFormats[static_cast<size_t>(type) - static_cast<size_t>(DType::kF8E4M3FN)];
}

constexpr bool IsCompactInteger(DType type) { return type >= DType::kI4; }
// Whether several elements share a byte in a file.
constexpr bool SharesBytes(DType type) { return type >= DType::kF4E2M1; }

// The bytes that `count` elements take in a file.
inline int64_t StoredSize(DType type, int64_t count) {
  return SharesBytes(type) ? (count * FormatOf(type).bits + 7) / 8 : ByteSize(type, count);
}

// Gives each of `codes` a byte of its own, from element `first` of `stored` on.
inline void SpreadCodes(DType type, const std::byte* stored, int64_t first,
                        std::span<std::byte> codes) {
  const CompactFormat format = FormatOf(type);
  int64_t bit = first * format.bits;
  for (std::byte& code : codes) {
    code = stored[bit / 8] >> (bit % 8) & static_cast<std::byte>(format.mask());
    bit += format.bits;
  }
}

// Bits above the format's are ignored.
[[gnu::always_inline]] inline float DecodeCompact(const CompactFormat& format, uint32_t code) {
  using enum CompactFormat::Kind;
  constexpr uint32_t kNan = 0x7FC00000;
  code &= format.mask();
  if (format.is_integer()) {
    const uint32_t sign = format.kind == kSigned ? format.sign() : 0;
    return static_cast<float>(static_cast<int32_t>((code ^ sign) - sign));
  }
  if (format.kind == kExponent) {
    return std::bit_cast<float>(code == 255 ? kNan : std::max(code << 23, 1u << 22));
  }
  const uint32_t magnitude = code & (format.sign() - 1);
  const auto unit = std::bit_cast<float>((128 - format.bias - format.fraction_bits) << 23);
  uint32_t bits =
      magnitude >> format.fraction_bits == 0
          ? std::bit_cast<uint32_t>(static_cast<float>(static_cast<int32_t>(magnitude)) * unit)
          : (magnitude << (23 - format.fraction_bits)) + ((127u - format.bias) << 23);
  const bool is_infinite = format.kind == kInfinite && magnitude == format.largest + 1;
  const bool is_nan =
      magnitude > format.largest || (format.kind == kUnsignedZero && code == format.sign());
  bits = is_infinite ? 0x7F800000 : (is_nan ? kNan : bits);
  return std::bit_cast<float>(bits | (code ^ magnitude) << (32 - format.bits));
}

// Floats round to nearest with ties to even. Integers truncate and saturate, with NaN as 0.
[[gnu::always_inline]] inline uint8_t EncodeCompact(const CompactFormat& format, float value) {
  using enum CompactFormat::Kind;
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7FFFFFFF;
  const bool is_nan = magnitude > 0x7F800000;
  if (format.is_integer()) {
    const auto high = static_cast<float>(format.largest);
    const float low = format.kind == kSigned ? -1 - high : 0;
    const float inside = is_nan ? 0 : (value < low ? low : (value > high ? high : value));
    return static_cast<uint8_t>(static_cast<int32_t>(inside) & format.mask());
  }
  if (format.kind == kExponent) return static_cast<uint8_t>(magnitude >> 23);
  // The last bit of this number is worth as much as that of a subnormal code.
  const uint32_t anchor = (151u - format.bias - format.fraction_bits) << 23;
  const uint32_t subnormal =
      std::bit_cast<uint32_t>(std::abs(value) + std::bit_cast<float>(anchor)) - anchor;
  const int dropped = 23 - format.fraction_bits;
  const uint32_t rebiased = magnitude - ((127u - format.bias) << 23);
  const uint32_t normal =
      (rebiased + (1u << (dropped - 1)) - 1 + (rebiased >> dropped & 1)) >> dropped;
  uint32_t code = magnitude < (128u - format.bias) << 23 ? subnormal : normal;
  code = std::min(code, format.largest + (format.kind == kSaturating ? 0 : 1));
  uint32_t sign = bits >> 31 << (format.bits - 1);
  if (format.kind == kInfinite) code = is_nan ? format.largest + 3 : code;
  if (format.kind == kUnsignedZero) sign = code == 0 ? 0 : sign;
  return static_cast<uint8_t>(format.kind == kSaturating && is_nan ? format.sign() : code | sign);
}

}  // namespace thimble
