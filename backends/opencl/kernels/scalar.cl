// The scalar ops that take more than one expression.
#ifndef SCALAR_HELPERS
#define SCALAR_HELPERS

static inline ulong scalar_power(ulong base, ulong exponent) {
  ulong result = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) {
    if ((exponent & 1) != 0) result *= base;
  }
  return result;
}

// Rounds away the last `count` bits of a number that is no NaN, with ties to even.
static inline float scalar_shorten(float x, uint count) {
  const uint bits = as_uint(x);
  return as_float((bits + (1u << (count - 1)) - 1 + (bits >> count & 1)) >> count << count);
}

static inline float scalar_to_bf16(float x) { return x != x ? NAN : scalar_shorten(x, 16); }

static inline float scalar_to_f16(float x) {
  if (x != x) return x;
  if (fabs(x) >= 65520.0f) return copysign(INFINITY, x);
  // Subnormal numbers are the multiples of 2^-24.
  return fabs(x) < 0x1p-14f ? rint(x * 0x1p24f) * 0x1p-24f : scalar_shorten(x, 13);
}

// The compact types. The arguments after the first are the fields of CompactFormat in ir/compact.h.
enum { kCompactInfinite, kCompactFinite, kCompactUnsignedZero, kCompactSaturating, kCompactExponent, kCompactSigned, kCompactUnsigned };

static inline float scalar_decode(uint code, int kind, int bits, uint largest, int fraction,
                                  int bias) {
  const uint sign = 1u << (bits - 1);
  code &= 2 * sign - 1;
  if (kind >= kCompactSigned) return kind == kCompactSigned ? (int)(code ^ sign) - (int)sign : (int)code;
  if (kind == kCompactExponent) return code == 255 ? NAN : as_float(max(code << 23, 1u << 22));
  const uint magnitude = code & (sign - 1);
  const int exponent = magnitude >> fraction;
  const uint digits = magnitude - (max(exponent - 1, 0) << fraction);
  float value = ldexp((float)digits, max(exponent, 1) - bias - fraction);
  if (magnitude > largest || (kind == kCompactUnsignedZero && code == sign)) value = NAN;
  if (kind == kCompactInfinite && magnitude == largest + 1) value = INFINITY;
  return code >= sign ? -value : value;
}

static inline uchar scalar_encode(float x, int kind, int bits, uint largest, int fraction,
                                  int bias) {
  const uint sign = 1u << (bits - 1);
  if (kind >= kCompactSigned) {
    const float low = kind == kCompactSigned ? -(float)sign : 0;
    return x != x ? 0 : (int)clamp(x, low, (float)largest) & (2 * sign - 1);
  }
  const int field = as_uint(x) >> 23 & 255;
  if (kind == kCompactExponent) return field;
  if (kind == kCompactSaturating && x != x) return sign;
  uint code = largest + (kind == kCompactSaturating ? 0 : 1);
  if (field < 255) {
    const int exponent = max(field - 127, 1 - bias);
    const uint digits = (uint)rint(ldexp(fabs(x), fraction - exponent));
    code = min(code, ((exponent + bias - 1) << fraction) + digits);
  }
  if (kind == kCompactInfinite && x != x) code += 2;
  return signbit(x) && (code != 0 || kind != kCompactUnsignedZero) ? code | sign : code;
}

// These make the last bit of an inexact result 1, so that rounding it again to fewer bits gives
// what rounding once would.

static inline float scalar_odd_of_ulong(ulong x) {
  const ulong unit = x >> 24 == 0 ? 1 : (ulong)1 << (40 - clz(x));
  return (float)((x & (unit - 1)) == 0 ? x : (x & -unit) | unit);
}

static inline float scalar_odd_of_long(long x) {
  return x < 0 ? -scalar_odd_of_ulong(-(ulong)x) : scalar_odd_of_ulong(x);
}

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
static inline float scalar_odd_of_double(double x) {
  const float nearest = (float)x;
  if (nearest == x || x != x) return nearest;
  return as_float((as_uint(nearest) - (fabs(nearest) > fabs(x) ? 1 : 0)) | 1);
}
#endif

#endif
