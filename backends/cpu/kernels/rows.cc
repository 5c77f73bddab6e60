// Sums, softmax, normalisation and activations of rows, and their gradients.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

#include "backends/cpu/kernels/dispatch.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/rows.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
// clang-format on

#include "backends/cpu/kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace thimble::HWY_NAMESPACE {
namespace {

// The sum of `term(i, lanes)` over the vectors of a row. Lanes past the end do not count.
template <typename Term>
HWY_INLINE double SumOf(int64_t count, const Term& term) {
  // Stretches are added up in double, so the error does not grow with the row's length.
  constexpr int64_t kStretch = 1024;
  double total = 0;
  for (int64_t begin = 0; begin < count; begin += kStretch) {
    const int64_t end = std::min(begin + kStretch, count);
    Vector even = hn::Zero(kFloats);
    Vector odd = even;
    int64_t i = begin;
    for (; i + 2 * kLanes <= end; i += 2 * kLanes) {
      even = hn::Add(even, term(i, Whole{}));
      odd = hn::Add(odd, term(i + kLanes, Whole{}));
    }
    ForEachVector(end - i, [&](int64_t j, auto lanes) HWY_ATTR {
      even = hn::Add(even, lanes.KeepOr(hn::Zero(kFloats), term(i + j, lanes)));
    });
    total += hn::ReduceSum(kFloats, hn::Add(even, odd));
  }
  return total;
}

double Sum(const float* x, int64_t count) {
  return SumOf(count, [&](int64_t i, auto lanes) HWY_ATTR { return lanes.Load(x + i); });
}

double Max(const float* x, int64_t count) {
  const Vector lowest = Splat(-std::numeric_limits<float>::infinity());
  Vector most = lowest;
  Mask has_nan = hn::MaskFalse(kFloats);
  ForEachVector(count, [&](int64_t i, auto lanes) HWY_ATTR {
    const Vector value = lanes.LoadOr(lowest, x + i);
    most = hn::Max(most, value);
    has_nan = hn::Or(has_nan, hn::IsNaN(value));
  });
  return hn::AllFalse(kFloats, has_nan) ? hn::ReduceMax(kFloats, most)
                                        : std::numeric_limits<float>::quiet_NaN();
}

void Softmax(const float* x, const SoftmaxOptions& options, float* out, int64_t count) {
  const float* mask = options.mask;
  const Vector scale = Splat(options.scale);
  const Vector hide_at_most = Splat(options.hide_at_most);
  const Vector lowest = Splat(-std::numeric_limits<float>::infinity());
  // Whether a NaN reaches the maximum does not matter: it reaches the sum.
  Vector most = lowest;
  ForEachVector(count, [&](int64_t i, auto lanes) HWY_ATTR {
    Vector score = hn::Mul(lanes.Load(x + i), scale);
    if (mask != nullptr) {
      const Vector bias = lanes.Load(mask + i);
      score = hn::Add(hn::IfThenZeroElse(hn::Le(bias, hide_at_most), score), bias);
    }
    lanes.Store(score, out + i);
    most = hn::Max(most, lanes.KeepOr(lowest, score));
  });
  most = hn::MaxOfLanes(kFloats, most);
  TransformTogether(out, out, count, [&]<size_t kCount>(const Vectors<kCount>& scores) HWY_ATTR {
    return Exp2Normal(Each<kCount>([&](size_t i) HWY_ATTR {
      return hn::Mul(hn::Sub(scores[i], most), Splat(std::numbers::log2e_v<float>));
    }));
  });
  const double total = Sum(out, count);
  if (options.zero_nans && std::isnan(total)) {
    std::fill_n(out, count, 0.0f);
    return;
  }
  const Vector share = Splat(static_cast<float>(1 / total));
  ForEachVector(count, [&](int64_t i, auto lanes)
                           HWY_ATTR { lanes.Store(hn::Mul(lanes.Load(out + i), share), out + i); });
}

// Takes vectors from several rows together, so that a short row is as quick as a long one.
template <typename Function>
HWY_NOINLINE void TransformRows(int64_t rows, int64_t columns, float* x, int64_t stride,
                                const Function& function) {
  if (stride == columns) columns *= std::exchange(rows, 1);
  for (; rows >= int64_t{kTogether}; rows -= kTogether, x += kTogether * stride) {
    ForEachVector(columns, [&](int64_t i, auto lanes) HWY_ATTR {
      const auto result = function(
          Each<kTogether>([&](size_t row) HWY_ATTR { return lanes.Load(x + row * stride + i); }));
      HWY_UNROLL(4)
      for (size_t row = 0; row < kTogether; ++row) lanes.Store(result[row], x + row * stride + i);
    });
  }
  for (; rows > 0; --rows, x += stride) TransformTogether(x, x, columns, function);
}

void Activate(Activation activation, int64_t rows, int64_t columns, float* x, int64_t stride) {
  switch (activation) {
    case Activation::kSilu:
      return TransformRows(rows, columns, x, stride,
                           [](const auto& v) HWY_ATTR { return TimesSigmoid(v, v); });
    case Activation::kGelu:
      return TransformRows(rows, columns, x, stride,
                           [](const auto& v) HWY_ATTR { return Gelu(v); });
    case Activation::kGeluTanh:
      return TransformRows(rows, columns, x, stride,
                           [](const auto& v) HWY_ATTR { return GeluTanh(v); });
  }
}

void SoftmaxGrad(const float* y, const float* dy, const SoftmaxOptions& options, float* out,
                 int64_t count) {
  const Vector mean = Splat(static_cast<float>(SumOf(count, [&](int64_t i, auto lanes) HWY_ATTR {
    return hn::Mul(lanes.Load(y + i), lanes.Load(dy + i));
  })));
  const float* mask = options.mask;
  const Vector scale = Splat(options.scale);
  const Vector hide_at_most = Splat(options.hide_at_most);
  ForEachVector(count, [&](int64_t i, auto lanes) HWY_ATTR {
    Vector dx = hn::Mul(hn::Mul(lanes.Load(y + i), scale), hn::Sub(lanes.Load(dy + i), mean));
    if (mask != nullptr) dx = hn::IfThenZeroElse(hn::Le(lanes.Load(mask + i), hide_at_most), dx);
    lanes.Store(dx, out + i);
  });
}

template <typename Term>
HWY_INLINE Vector MeanOf(int64_t count, const Term& term) {
  return Splat(static_cast<float>(SumOf(count, term) / static_cast<double>(count)));
}

// What normalises one row.
struct Moments {
  HWY_INLINE Vector Centered(Vector x) const { return hn::Sub(hn::Sub(x, mean), missed); }
  HWY_INLINE Vector Normalized(Vector x) const { return hn::Mul(Centered(x), scale); }

  // Far from zero, an f32 mean is too coarse beside the deviations. What it missed is summed again.
  Vector mean, missed;
  Vector scale;
};

HWY_INLINE Moments MomentsOf(const float* x, bool center, double epsilon, int64_t count) {
  const auto size = static_cast<double>(count);
  Moments moments = {hn::Zero(kFloats), hn::Zero(kFloats), hn::Zero(kFloats)};
  if (center) {
    moments.mean = Splat(static_cast<float>(Sum(x, count) / size));
    moments.missed = MeanOf(count, [&](int64_t i, auto lanes) HWY_ATTR {
      return hn::Sub(lanes.Load(x + i), moments.mean);
    });
  }
  const double squares = SumOf(count, [&](int64_t i, auto lanes) HWY_ATTR {
    const Vector y = moments.Centered(lanes.Load(x + i));
    return hn::Mul(y, y);
  });
  moments.scale = Splat(static_cast<float>(1 / std::sqrt(squares / size + epsilon)));
  return moments;
}

void Norm(const float* x, bool center, double epsilon, float* out, int64_t count) {
  const Moments moments = MomentsOf(x, center, epsilon, count);
  ForEachVector(count, [&](int64_t i, auto lanes) HWY_ATTR {
    lanes.Store(moments.Normalized(lanes.Load(x + i)), out + i);
  });
}

// dy, less its parts along the result and along the mean, which the result cannot follow.
void NormGrad(const float* x, const float* dy, bool center, double epsilon, float* out,
              int64_t count) {
  const Moments moments = MomentsOf(x, center, epsilon, count);
  const Vector mean =
      Splat(center ? static_cast<float>(Sum(dy, count) / static_cast<double>(count)) : 0);
  const Vector along = MeanOf(count, [&](int64_t i, auto lanes) HWY_ATTR {
    return hn::Mul(moments.Normalized(lanes.Load(x + i)), lanes.Load(dy + i));
  });
  ForEachVector(count, [&](int64_t i, auto lanes) HWY_ATTR {
    const Vector rest = hn::NegMulAdd(moments.Normalized(lanes.Load(x + i)), along,
                                      hn::Sub(lanes.Load(dy + i), mean));
    lanes.Store(hn::Mul(rest, moments.scale), out + i);
  });
}

void Register(KernelTable& table) {
  table.sum = Sum;
  table.max = Max;
  table.activate = Activate;
  table.softmax = Softmax;
  table.norm = Norm;
  table.softmax_grad = SoftmaxGrad;
  table.norm_grad = NormGrad;
}

}  // namespace
}  // namespace thimble::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace thimble {
const Registrars kRowsRegistrars = THIMBLE_REGISTRARS(Register);
}  // namespace thimble
#endif
