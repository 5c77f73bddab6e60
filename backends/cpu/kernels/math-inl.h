// The transcendental functions that models spend their time in, on f32 vectors. Each takes any
// input, infinities and NaN included. The polynomials are minimax fits on the stated ranges.
#if defined(THIMBLE_KERNELS_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef THIMBLE_KERNELS_MATH_INL_H_
#undef THIMBLE_KERNELS_MATH_INL_H_
#else
#define THIMBLE_KERNELS_MATH_INL_H_
#endif

#include <numbers>

#include "backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace thimble::HWY_NAMESPACE {

// first + x * (second + x * (...))
template <typename... Rest>
HWY_INLINE Vector Polynomial(Vector x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return Splat(first);
  } else {
    return hn::MulAdd(Polynomial(x, rest...), x, Splat(first));
  }
}

// Adding this rounds a small float to an integer n, and leaves n + 127 in the low bits.
inline constexpr float kExponentMagic = 0x1.8p23f + 127;

// 2^n, given n + kExponentMagic for n from -126 to 127.
HWY_INLINE Vector PowerOfTwo(Vector biased) {
  const hn::RebindToUnsigned<Floats> bits;
  return hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(bits, biased)));
}

// 2^x for x below 127, with 0 in place of subnormal results. Relative error 2e-7.
HWY_INLINE Vector Exp2Normal(Vector x) {
  const Vector biased = hn::Add(x, Splat(kExponentMagic));
  const Vector f = hn::Sub(x, hn::Sub(biased, Splat(kExponentMagic)));  // From -1/2 to 1/2.
  const Vector p =
      Polynomial(f, 1.0f, 0.693146978f, 0.24022242f, 0.0555073376f, 0.00967151798f, 0.00132647423f);
  return hn::IfThenZeroElse(hn::Lt(x, Splat(-125.5f)), hn::Mul(p, PowerOfTwo(biased)));
}

// Relative error 2e-7.
HWY_INLINE Vector Exp(Vector x) {
  // Beyond these the result is 0 or infinity.
  x = ClampKeepingNan(x, Splat(-105.0f), Splat(89.0f));
  const Vector magic = Splat(kExponentMagic);
  const Vector n = hn::Sub(hn::MulAdd(x, Splat(std::numbers::log2e_v<float>), magic), magic);
  // ln 2 in two parts, the first short enough for its product with n to be exact.
  const Vector r = hn::MulAdd(n, Splat(2.12194440e-4f), hn::NegMulAdd(n, Splat(0.693359375f), x));
  const Vector p =
      Polynomial(r, 1.0f, 0.999999707f, 0.499991494f, 0.166676362f, 0.0418979524f, 0.00829032414f);
  // 2^n may be no normal float, but its two halves are.
  const Vector half = hn::MulAdd(n, Splat(0.5f), magic);
  const Vector rest = hn::Add(hn::Sub(n, hn::Sub(half, magic)), magic);
  return hn::Mul(hn::Mul(p, PowerOfTwo(half)), PowerOfTwo(rest));
}

// Works from exp(-|x|), which cannot overflow, so that both tails keep their relative accuracy.
HWY_INLINE Vector Sigmoid(Vector x) {
  const Vector one = Splat(1.0f);
  const Vector e = Exp2Normal(hn::Mul(hn::Abs(x), Splat(-std::numbers::log2e_v<float>)));
  return hn::Div(hn::IfNegativeThenElse(x, e, one), hn::Add(one, e));
}

// The standard normal distribution's mass above `a`, for a >= 0. Absolute error 1e-7.
HWY_INLINE Vector NormalTail(Vector a) {
  // Its base-2 logarithm on [0, 6]. Past 6 the mass is below 1e-9.
  const Vector log =
      Polynomial(a, -1.0f, -1.15110918f, -0.459162571f, -0.0526636085f, 0.00733954795f,
                 -0.000368339073f, -8.47433298e-05f, 1.74134775e-05f, -9.9685349e-07f);
  return hn::IfThenZeroElse(hn::Gt(a, Splat(6.0f)), Exp2Normal(log));
}

HWY_INLINE Vector Erf(Vector x) {
  const Vector a = hn::Abs(x);
  // Near 0 the tail's absolute error would swamp the result, so the Taylor series takes over.
  const Vector near = hn::Mul(x, Polynomial(hn::Mul(x, x), 1.12837917f, -0.376126389f, 0.112837917f,
                                            -0.0268661706f, 0.00522397762f, -0.000854832702f));
  const Vector tail = NormalTail(hn::Mul(a, Splat(std::numbers::sqrt2_v<float>)));
  const Vector far = hn::CopySign(hn::NegMulAdd(tail, Splat(2.0f), Splat(1.0f)), x);
  return hn::IfThenElse(hn::Lt(a, Splat(0.5f)), near, far);
}

HWY_INLINE Vector Gelu(Vector x) {
  const Vector tail = NormalTail(hn::Abs(x));
  return hn::Mul(x, hn::IfNegativeThenElse(x, tail, hn::Sub(Splat(1.0f), tail)));
}

// (1 + tanh(u)) / 2 is sigmoid(2u).
HWY_INLINE Vector GeluTanh(Vector x) {
  constexpr float kScale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return hn::Mul(x, Sigmoid(hn::Mul(x, Polynomial(hn::Mul(x, x), kScale, kScale * 0.044715f))));
}

}  // namespace thimble::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
