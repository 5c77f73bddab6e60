// Sums, softmax and normalisation of one row.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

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
  const double total = SumOf(count, [&](int64_t i, auto lanes) HWY_ATTR {
    const Vector e = Exp2Normal(
        hn::Mul(hn::Sub(lanes.Load(out + i), most), Splat(std::numbers::log2e_v<float>)));
    lanes.Store(e, out + i);
    return e;
  });
  if (options.zero_nans && std::isnan(total)) {
    std::fill_n(out, count, 0.0f);
    return;
  }
  const Vector share = Splat(static_cast<float>(1 / total));
  ForEachVector(count, [&](int64_t i, auto lanes)
                           HWY_ATTR { lanes.Store(hn::Mul(lanes.Load(out + i), share), out + i); });
}

void Norm(const float* x, bool center, double epsilon, float* out, int64_t count) {
  const auto size = static_cast<double>(count);
  // Far from zero, an f32 mean is too coarse beside the deviations. What it missed is summed again.
  Vector mean = hn::Zero(kFloats);
  Vector missed = mean;
  if (center) {
    mean = Splat(static_cast<float>(Sum(x, count) / size));
    missed = Splat(
        static_cast<float>(SumOf(count, [&](int64_t i, auto lanes)
                                            HWY_ATTR { return hn::Sub(lanes.Load(x + i), mean); }) /
                           size));
  }
  const auto centered = [&](int64_t i, auto lanes)
                            HWY_ATTR { return hn::Sub(hn::Sub(lanes.Load(x + i), mean), missed); };
  const double squares = SumOf(count, [&](int64_t i, auto lanes) HWY_ATTR {
    const Vector y = centered(i, lanes);
    return hn::Mul(y, y);
  });
  const Vector scale = Splat(static_cast<float>(1 / std::sqrt(squares / size + epsilon)));
  ForEachVector(count, [&](int64_t i, auto lanes)
                           HWY_ATTR { lanes.Store(hn::Mul(centered(i, lanes), scale), out + i); });
}

void Register(KernelTable& table) {
  table.sum = Sum;
  table.softmax = Softmax;
  table.norm = Norm;
}

}  // namespace
}  // namespace thimble::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace thimble {
const Registrars kRowsRegistrars = THIMBLE_REGISTRARS(Register);
}  // namespace thimble
#endif
