// The statistics of a run of floats.
#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/cpu/kernels/dispatch.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/tally.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
// clang-format on

#include "backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace thimble::HWY_NAMESPACE {
namespace {

using Doubles = hn::ScalableTag<double>;
constexpr Doubles kDoubles;
constexpr int64_t kDoubleLanes = hn::MaxLanes(kDoubles);
constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <typename Mask>
HWY_INLINE int64_t CountOf(Mask mask) {
  return static_cast<int64_t>(hn::CountTrue(kDoubles, mask));
}

// `load(i, lanes)` gives that many elements from i on, and then zeros.
template <typename Load>
HWY_INLINE void TallyAny(int64_t count, double scale, const Load& load, Tally& tally) {
  const auto infinity = hn::Set(kDoubles, kInfinity);
  auto least = infinity;
  auto most = hn::Neg(infinity);
  auto sum = hn::Zero(kDoubles);
  auto squares = sum;
  for (int64_t i = 0; i < count; i += kDoubleLanes) {
    const auto lanes = static_cast<size_t>(std::min(kDoubleLanes, count - i));
    const auto x = load(i, lanes);
    const auto present = hn::FirstN(kDoubles, lanes);
    const auto finite = hn::And(present, hn::IsFinite(x));
    least = hn::Min(least, hn::IfThenElse(finite, x, infinity));
    most = hn::Max(most, hn::IfThenElse(finite, x, hn::Neg(infinity)));
    const auto scaled = hn::IfThenElseZero(finite, hn::Mul(x, hn::Set(kDoubles, scale)));
    sum = hn::Add(sum, scaled);
    squares = hn::MulAdd(scaled, scaled, squares);
    tally.zeros += CountOf(hn::And(present, hn::Eq(x, hn::Zero(kDoubles))));
    if (hn::AllTrue(kDoubles, finite)) continue;
    tally.nans += CountOf(hn::IsNaN(x));
    tally.negative_infinities += CountOf(hn::Eq(x, hn::Neg(infinity)));
    tally.positive_infinities += CountOf(hn::Eq(x, infinity));
  }
  tally.least = std::min(tally.least, hn::ReduceMin(kDoubles, least));
  tally.most = std::max(tally.most, hn::ReduceMax(kDoubles, most));
  tally.sum += hn::ReduceSum(kDoubles, sum);
  tally.squares += hn::ReduceSum(kDoubles, squares);
}

void TallyDoubles(const double* x, int64_t count, double scale, Tally& tally) {
  const auto load = [&](int64_t i, size_t lanes)
                        HWY_ATTR { return hn::LoadN(kDoubles, x + i, lanes); };
  TallyAny(count, scale, load, tally);
}

// Adds whole vectors with no test of each element, unless it turns out that one was not finite.
HWY_INLINE bool TallyIfFinite(const float* x, int64_t count, Tally& tally) {
  const hn::RebindToSigned<Floats> counts;
  Vector least = hn::LoadU(kFloats, x);
  Vector most = least;
  auto zeros = hn::Zero(counts);
  auto low_sum = hn::Zero(kDoubles);
  auto high_sum = low_sum;
  auto low_squares = low_sum;
  auto high_squares = low_sum;
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector v = hn::LoadU(kFloats, x + i);
    least = hn::Min(least, v);
    most = hn::Max(most, v);
    const Mask is_zero = hn::Eq(v, hn::Zero(kFloats));
    zeros = hn::Sub(zeros, hn::VecFromMask(counts, hn::RebindMask(counts, is_zero)));
    const auto low = hn::PromoteLowerTo(kDoubles, v);
    const auto high = hn::PromoteUpperTo(kDoubles, v);
    low_sum = hn::Add(low_sum, low);
    high_sum = hn::Add(high_sum, high);
    low_squares = hn::MulAdd(low, low, low_squares);
    high_squares = hn::MulAdd(high, high, high_squares);
  }
  const double squares = hn::ReduceSum(kDoubles, hn::Add(low_squares, high_squares));
  if (!std::isfinite(squares)) return false;
  tally.least = std::min<double>(tally.least, hn::ReduceMin(kFloats, least));
  tally.most = std::max<double>(tally.most, hn::ReduceMax(kFloats, most));
  tally.sum += hn::ReduceSum(kDoubles, hn::Add(low_sum, high_sum));
  tally.squares += squares;
  tally.zeros += hn::ReduceSum(counts, zeros);
  return true;
}

void TallyFloats(const float* x, int64_t count, Tally& tally) {
  // A stretch that is read again is still in L1.
  constexpr int64_t kStretch = 4096;
  const auto load = [&](int64_t i, size_t lanes) HWY_ATTR {
    return hn::PromoteTo(kDoubles, hn::LoadN(hn::Rebind<float, Doubles>(), x + i, lanes));
  };
  while (count > 0) {
    const int64_t length = count < kLanes ? count : std::min(kStretch, count - count % kLanes);
    if (length < kLanes || !TallyIfFinite(x, length, tally)) TallyAny(length, 1, load, tally);
    x += length;
    count -= length;
  }
}

void Register(KernelTable& table) {
  table.tally_floats = TallyFloats;
  table.tally_doubles = TallyDoubles;
}

}  // namespace
}  // namespace thimble::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace thimble {
const Registrars kTallyRegistrars = THIMBLE_REGISTRARS(Register);
}  // namespace thimble
#endif
