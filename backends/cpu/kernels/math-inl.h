// The transcendental functions that models spend their time in, on f32 vectors. Each takes any
// input, infinities and NaN included. The polynomials are minimax fits on the stated ranges.
#if defined(THIMBLE_KERNELS_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef THIMBLE_KERNELS_MATH_INL_H_
#undef THIMBLE_KERNELS_MATH_INL_H_
#else
#define THIMBLE_KERNELS_MATH_INL_H_
#endif

#include <array>
#include <numbers>

#include "backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace thimble::HWY_NAMESPACE {

// Each function is one long chain of dependent instructions, and a core looks too little ahead to
// overlap the chains of a loop's trips. So they take several vectors, and advance them together.
template <size_t kCount>
using Vectors = std::array<Vector, kCount>;
inline constexpr size_t kTogether = 4;

// The vectors `body(0)`, `body(1)` and so on.
template <size_t kCount, typename Body>
HWY_INLINE Vectors<kCount> Each(const Body& body) {
  Vectors<kCount> result;
  HWY_UNROLL(4) for (size_t i = 0; i < kCount; ++i) result[i] = body(i);
  return result;
}

// first + x * (second + x * (...))
template <size_t kCount, typename... Rest>
HWY_INLINE Vectors<kCount> Polynomial(const Vectors<kCount>& x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return Each<kCount>([&](size_t) HWY_ATTR { return Splat(first); });
  } else {
    const auto inner = Polynomial(x, rest...);
    return Each<kCount>([&](size_t i)
                            HWY_ATTR { return hn::MulAdd(inner[i], x[i], Splat(first)); });
  }
}

// Adding this rounds a small float to an integer n, and leaves n + 127 in the low bits.
inline constexpr float kExponentMagic = 0x1.8p23f + 127;

// 2^n, given n + kExponentMagic for n from -127, which gives 0, to 128, which gives infinity.
HWY_INLINE Vector PowerOfTwo(Vector biased) {
  const hn::RebindToUnsigned<Floats> bits;
  return hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(bits, biased)));
}

// 2^x, for x from -127 to 128, as a factor near 1 and a power of two. Relative error 2e-7.
template <size_t kCount>
HWY_INLINE std::array<Vectors<kCount>, 2> SplitExp2(const Vectors<kCount>& x) {
  const Vector magic = Splat(kExponentMagic);
  const auto biased = Each<kCount>([&](size_t i) HWY_ATTR { return hn::Add(x[i], magic); });
  // From -1/2 to 1/2.
  const auto f =
      Each<kCount>([&](size_t i) HWY_ATTR { return hn::Sub(x[i], hn::Sub(biased[i], magic)); });
  return {
      Polynomial(f, 1.0f, 0.693146978f, 0.24022242f, 0.0555073376f, 0.00967151798f, 0.00132647423f),
      Each<kCount>([&](size_t i) HWY_ATTR { return PowerOfTwo(biased[i]); })};
}

// 2^x for x below 127, with 0 in place of subnormal results.
template <size_t kCount>
HWY_INLINE Vectors<kCount> Exp2Normal(const Vectors<kCount>& x) {
  const auto [mantissa, power] = SplitExp2(Each<kCount>([&](size_t i) HWY_ATTR {
    return hn::IfThenElse(hn::Lt(x[i], Splat(-125.5f)), Splat(-127.0f), x[i]);
  }));
  return Each<kCount>([&](size_t i) HWY_ATTR { return hn::Mul(mantissa[i], power[i]); });
}

// Relative error 2e-7.
template <size_t kCount>
HWY_INLINE Vectors<kCount> Exp(Vectors<kCount> x) {
  // Beyond these the result is 0 or infinity.
  x = Each<kCount>([&](size_t i)
                       HWY_ATTR { return ClampKeepingNan(x[i], Splat(-105.0f), Splat(89.0f)); });
  const Vector magic = Splat(kExponentMagic);
  const auto n = Each<kCount>([&](size_t i) HWY_ATTR {
    return hn::Sub(hn::MulAdd(x[i], Splat(std::numbers::log2e_v<float>), magic), magic);
  });
  // ln 2 in two parts, the first short enough for its product with n to be exact.
  const auto r = Each<kCount>([&](size_t i) HWY_ATTR {
    return hn::MulAdd(n[i], Splat(2.12194440e-4f), hn::NegMulAdd(n[i], Splat(0.693359375f), x[i]));
  });
  const auto p =
      Polynomial(r, 1.0f, 0.999999707f, 0.499991494f, 0.166676362f, 0.0418979524f, 0.00829032414f);
  // 2^n may be no normal float, but its two halves are.
  return Each<kCount>([&](size_t i) HWY_ATTR {
    const Vector half = hn::MulAdd(n[i], Splat(0.5f), magic);
    const Vector rest = hn::Add(hn::Sub(n[i], hn::Sub(half, magic)), magic);
    return hn::Mul(hn::Mul(p[i], PowerOfTwo(half)), PowerOfTwo(rest));
  });
}

// 1 + exp(-x). It overflows only where its reciprocal would be subnormal.
template <size_t kCount>
HWY_INLINE Vectors<kCount> OnePlusExpOfNegated(const Vectors<kCount>& x) {
  const auto [mantissa, power] = SplitExp2(Each<kCount>([&](size_t i) HWY_ATTR {
    return ClampKeepingNan(hn::Mul(x[i], Splat(-std::numbers::log2e_v<float>)), Splat(-64.0f),
                           Splat(128.0f));
  }));
  return Each<kCount>([&](size_t i)
                          HWY_ATTR { return hn::MulAdd(mantissa[i], power[i], Splat(1.0f)); });
}

// numerator * sigmoid(x). Both tails keep their relative accuracy.
template <size_t kCount>
HWY_INLINE Vectors<kCount> TimesSigmoid(const Vectors<kCount>& numerator,
                                        const Vectors<kCount>& x) {
  const auto divisor = OnePlusExpOfNegated(x);
  return Each<kCount>([&](size_t i) HWY_ATTR { return hn::Div(numerator[i], divisor[i]); });
}

template <size_t kCount>
HWY_INLINE Vectors<kCount> Sigmoid(const Vectors<kCount>& x) {
  return TimesSigmoid(Each<kCount>([&](size_t) HWY_ATTR { return Splat(1.0f); }), x);
}

// The standard normal distribution's mass above `a`, for a >= 0. Absolute error 1e-7.
template <size_t kCount>
HWY_INLINE Vectors<kCount> NormalTail(const Vectors<kCount>& a) {
  // Its base-2 logarithm on [0, 6]. Past 6 the mass is below 1e-9, and counts as 0.
  const auto log = Polynomial(a, -1.0f, -1.15110918f, -0.459162571f, -0.0526636085f, 0.00733954795f,
                              -0.000368339073f, -8.47433298e-05f, 1.74134775e-05f, -9.9685349e-07f);
  const auto mass = Exp2Normal(log);
  return Each<kCount>(
      [&](size_t i) HWY_ATTR { return hn::IfThenZeroElse(hn::Gt(a[i], Splat(6.0f)), mass[i]); });
}

template <size_t kCount>
HWY_INLINE Vectors<kCount> Squares(const Vectors<kCount>& x) {
  return Each<kCount>([&](size_t i) HWY_ATTR { return hn::Mul(x[i], x[i]); });
}

template <size_t kCount>
HWY_INLINE Vectors<kCount> Erf(const Vectors<kCount>& x) {
  const auto tail = NormalTail(Each<kCount>([&](size_t i) HWY_ATTR {
    return hn::Mul(hn::Abs(x[i]), Splat(std::numbers::sqrt2_v<float>));
  }));
  // Near 0 the tail's absolute error would swamp the result, so the Taylor series takes over.
  const auto series = Polynomial(Squares(x), 1.12837917f, -0.376126389f, 0.112837917f,
                                 -0.0268661706f, 0.00522397762f, -0.000854832702f);
  return Each<kCount>([&](size_t i) HWY_ATTR {
    const Vector far = hn::CopySign(hn::NegMulAdd(tail[i], Splat(2.0f), Splat(1.0f)), x[i]);
    return hn::IfThenElse(hn::Lt(hn::Abs(x[i]), Splat(0.5f)), hn::Mul(x[i], series[i]), far);
  });
}

template <size_t kCount>
HWY_INLINE Vectors<kCount> Gelu(const Vectors<kCount>& x) {
  const auto tail = NormalTail(Each<kCount>([&](size_t i) HWY_ATTR { return hn::Abs(x[i]); }));
  return Each<kCount>([&](size_t i) HWY_ATTR {
    return hn::Mul(x[i], hn::IfNegativeThenElse(x[i], tail[i], hn::Sub(Splat(1.0f), tail[i])));
  });
}

// (1 + tanh(u)) / 2 is sigmoid(2u).
template <size_t kCount>
HWY_INLINE Vectors<kCount> GeluTanh(const Vectors<kCount>& x) {
  constexpr float kScale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const auto slope = Polynomial(Squares(x), kScale, kScale * 0.044715f);
  return TimesSigmoid(x, Each<kCount>([&](size_t i) HWY_ATTR { return hn::Mul(x[i], slope[i]); }));
}

// out = function(x) for `count` floats, where `function` takes Vectors of any count.
template <typename Function>
HWY_INLINE void TransformTogether(const float* x, float* out, int64_t count,
                                  const Function& function) {
  constexpr int64_t kStep = kTogether * kLanes;
  for (; count >= kStep; count -= kStep, x += kStep, out += kStep) {
    const auto result = function(
        Each<kTogether>([&](size_t i) HWY_ATTR { return hn::LoadU(kFloats, x + i * kLanes); }));
    HWY_UNROLL(4)
    for (size_t i = 0; i < kTogether; ++i) hn::StoreU(result[i], kFloats, out + i * kLanes);
  }
  ForEachVector(count, [&](int64_t i, auto lanes) HWY_ATTR {
    lanes.Store(function(Vectors<1>{lanes.Load(x + i)})[0], out + i);
  });
}

}  // namespace thimble::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
