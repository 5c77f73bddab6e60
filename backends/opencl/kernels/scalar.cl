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
