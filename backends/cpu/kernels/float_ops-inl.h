// Elementwise functions on f32, in explicit vectors.
#if defined(THIMBLE_KERNELS_FLOAT_OPS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef THIMBLE_KERNELS_FLOAT_OPS_INL_H_
#undef THIMBLE_KERNELS_FLOAT_OPS_INL_H_
#else
#define THIMBLE_KERNELS_FLOAT_OPS_INL_H_
#endif

#include <cmath>
#include <limits>
#include <type_traits>

#include "backends/cpu/kernels/math-inl.h"
#include "hwy/contrib/math/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace thimble::HWY_NAMESPACE {

// Highway's functions hold on a range. A vector with a lane outside it, or NaN, goes to the C
// library, and the other lanes keep their result, so that none depends on its neighbours.
HWY_INLINE Vector Guarded(Vector x, float low, float high, Vector result, float (*exact)(float)) {
  const Mask inside = hn::And(hn::Ge(x, Splat(low)), hn::Le(x, Splat(high)));
  if (HWY_LIKELY(hn::AllTrue(kFloats, inside))) return result;
  HWY_ALIGN float lanes[kLanes];
  hn::Store(x, kFloats, lanes);
  for (float& lane : lanes) lane = exact(lane);
  return hn::IfThenElse(inside, result, hn::Load(kFloats, lanes));
}

// 2^(y log2 x) in doubles, which is accurate to f32's last bit, for a positive normal x.
HWY_INLINE Vector Pow(Vector x, Vector y) {
  const hn::Repartition<double, Floats> doubles;
  const auto half = [&](auto base, auto power) HWY_ATTR {
    const auto log = hn::Mul(power, hn::Log(doubles, base));
    return hn::Exp(doubles, hn::Clamp(log, hn::Set(doubles, -200.0), hn::Set(doubles, 200.0)));
  };
  const hn::Half<Floats> narrow;
  const Vector result = hn::Combine(
      kFloats,
      hn::DemoteTo(narrow, half(hn::PromoteUpperTo(doubles, x), hn::PromoteUpperTo(doubles, y))),
      hn::DemoteTo(narrow, half(hn::PromoteLowerTo(doubles, x), hn::PromoteLowerTo(doubles, y))));
  const Mask ordinary = hn::And(hn::Gt(x, Splat(0.0f)), hn::And(hn::IsFinite(x), hn::IsFinite(y)));
  if (hn::AllTrue(kFloats, ordinary)) return result;
  HWY_ALIGN float bases[kLanes];
  HWY_ALIGN float powers[kLanes];
  hn::Store(x, kFloats, bases);
  hn::Store(y, kFloats, powers);
  for (int i = 0; i < kLanes; ++i) bases[i] = std::pow(bases[i], powers[i]);
  return hn::IfThenElse(ordinary, result, hn::Load(kFloats, bases));
}

template <ScalarOp kOp>
HWY_INLINE Vector ApplyToVectors(Vector x, Vector y) {
  using enum ScalarOp;
  constexpr float kMost = std::numeric_limits<float>::max();
  constexpr float kLeastNormal = std::numeric_limits<float>::min();
  // Without FMA, Highway's range reduction loses accuracy long before its stated 39,000.
  constexpr float kMaxAngle = HWY_NATIVE_FMA ? 39000.0f : 1000.0f;
  const Floats d;
  if constexpr (kOp == kAdd) return hn::Add(x, y);
  if constexpr (kOp == kSub) return hn::Sub(x, y);
  if constexpr (kOp == kMul) return hn::Mul(x, y);
  if constexpr (kOp == kDiv) return hn::Div(x, y);
  if constexpr (kOp == kMin) return MinOrNan(x, y);
  if constexpr (kOp == kMax) return MaxOrNan(x, y);
  if constexpr (kOp == kPow) return Pow(x, y);
  if constexpr (kOp == kFloor) return hn::Floor(x);
  if constexpr (kOp == kCeil) return hn::Ceil(x);
  if constexpr (kOp == kRound) return hn::Round(x);
  if constexpr (kOp == kSqrt) return hn::Sqrt(x);
  if constexpr (kOp == kExpm1) return Guarded(x, -kMost, 88, hn::Expm1(d, x), std::expm1);
  if constexpr (kOp == kLog) return Guarded(x, kLeastNormal, kMost, hn::Log(d, x), std::log);
  if constexpr (kOp == kLog1p) return Guarded(x, -0.5f, 1e30f, hn::Log1p(d, x), std::log1p);
  if constexpr (kOp == kSin) return Guarded(x, -kMaxAngle, kMaxAngle, hn::Sin(d, x), std::sin);
  if constexpr (kOp == kCos) return Guarded(x, -kMaxAngle, kMaxAngle, hn::Cos(d, x), std::cos);
  if constexpr (kOp == kTan)
    return Guarded(x, -100, 100, hn::Div(hn::Sin(d, x), hn::Cos(d, x)), std::tan);
  if constexpr (kOp == kAsin) return Guarded(x, -1, 1, hn::Asin(d, x), std::asin);
  if constexpr (kOp == kAcos) return Guarded(x, -1, 1, hn::Acos(d, x), std::acos);
  if constexpr (kOp == kAtan) return Guarded(x, -kMost, kMost, hn::Atan(d, x), std::atan);
  if constexpr (kOp == kSinh) return Guarded(x, -88, 88, hn::Sinh(d, x), std::sinh);
  if constexpr (kOp == kCosh) {
    const auto [up, down] = Exp(Vectors<2>{x, hn::Neg(x)});
    return Guarded(x, -88, 88, hn::Mul(hn::Add(up, down), Splat(0.5f)), std::cosh);
  }
  if constexpr (kOp == kTanh) return Guarded(x, -kMost, kMost, hn::Tanh(d, x), std::tanh);
  if constexpr (kOp == kAsinh) return Guarded(x, -kMost, kMost, hn::Asinh(d, x), std::asinh);
  if constexpr (kOp == kAcosh) return Guarded(x, 1, kMost, hn::Acosh(d, x), std::acosh);
  if constexpr (kOp == kAtanh) return Guarded(x, -0.999f, 0.999f, hn::Atanh(d, x), std::atanh);
}

// The ops of math-inl.h. For any other it gives void.
template <ScalarOp kOp, size_t kCount>
HWY_INLINE auto ApplyToSeveral(const Vectors<kCount>& x) {
  using enum ScalarOp;
  if constexpr (kOp == kExp) return Exp(x);
  if constexpr (kOp == kErf) return Erf(x);
  if constexpr (kOp == kSigmoid) return Sigmoid(x);
  if constexpr (kOp == kGelu) return Gelu(x);
  if constexpr (kOp == kGeluTanh) return GeluTanh(x);
}

// The ops above. On the others the compiler's own vectors are as good.
constexpr bool HasVectorForm(ScalarOp op) {
  using enum ScalarOp;
  return op >= kFloor || (op >= kAdd && op <= kMax && op != kRem);
}

template <ScalarOp kOp>
void SweepFloats(const void* a, const void* b, const void*, void* out, int64_t count) {
  const auto* x = static_cast<const float*>(a);
  const auto* y = static_cast<const float*>(kOp < ScalarOp::kFloor ? b : a);
  auto* result = static_cast<float*>(out);
  if constexpr (!std::is_void_v<decltype(ApplyToSeveral<kOp>(Vectors<1>()))>) {
    TransformTogether(x, result, count,
                      [](const auto& vectors) HWY_ATTR { return ApplyToSeveral<kOp>(vectors); });
  } else {
    ForEachVector(count, [&](int64_t i, auto lanes) HWY_ATTR {
      lanes.Store(ApplyToVectors<kOp>(lanes.Load(x + i), lanes.Load(y + i)), result + i);
    });
  }
}

}  // namespace thimble::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
