#include "tools/roofline/limits.h"

#include <chrono>
#include <cstdint>
#include <numeric>
#include <thread>
#include <vector>

// clang-format off
// Vectors of no fixed size cannot stand in arrays.
#define HWY_DISABLED_TARGETS (HWY_ALL_SVE | HWY_RVV)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tools/roofline/limits.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace thimble::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
constexpr int64_t kLanes = hn::MaxLanes(Floats());

// Runs `step(sum, trip, index)` on independent sums, and leaves their total in `sink`.
template <int kSums, typename Step>
HWY_INLINE void Accumulate(int64_t trips, volatile float* sink, const Step& step) {
  hn::Vec<Floats> sums[kSums];
  for (auto& sum : sums) sum = hn::Set(Floats(), *sink);
  for (int64_t trip = 0; trip < trips; ++trip) {
    HWY_UNROLL(16) for (int i = 0; i < kSums; ++i) sums[i] = step(sums[i], trip, i);
  }
  for (const auto& sum : sums) *sink = hn::ReduceSum(Floats(), sum);
}

// Gives the operations that it has done, in some tens of microseconds.
int64_t MultiplyAndAdd() {
  constexpr int kSums = 12;  // Enough to hide the latency, and few enough for 16 registers.
  constexpr int64_t kTrips = 8192;
  volatile float sink = 0.7f;
  const auto x = hn::Set(Floats(), sink);
  Accumulate<kSums>(kTrips, &sink,
                    [&](auto sum, int64_t, int) HWY_ATTR { return hn::MulAdd(sum, x, x); });
  return 2 * kLanes * kSums * kTrips;
}

// Gives the bytes that it has read. One stream would leave the hardware's prefetch idle at times.
int64_t Read(std::span<const float> memory) {
  constexpr int kStreams = 4;
  const int64_t trips = std::ssize(memory) / kStreams / kLanes;
  volatile float sink = 0;
  Accumulate<kStreams>(trips, &sink, [&](auto sum, int64_t trip, int stream) HWY_ATTR {
    return hn::Add(sum, hn::LoadU(Floats(), &memory[(stream * trips + trip) * kLanes]));
  });
  return trips * kStreams * kLanes * int64_t{sizeof(float)};
}

}  // namespace
}  // namespace thimble::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace thimble {
namespace {

HWY_EXPORT(MultiplyAndAdd);
HWY_EXPORT(Read);

// The sum of the rates at which `threads` repeat `work(thread)`, at least once, for `seconds`.
template <typename Work>
double TotalRate(int threads, double seconds, const Work& work) {
  std::vector<double> rates(threads);
  const auto measure = [&](int thread) {
    const auto start = std::chrono::steady_clock::now();
    std::chrono::duration<double> elapsed{};
    int64_t done = 0;
    while (elapsed.count() <= seconds) {
      done += work(thread);
      elapsed = std::chrono::steady_clock::now() - start;
    }
    rates[thread] = static_cast<double>(done) / elapsed.count();
  };
  std::vector<std::thread> others;
  for (int thread = 1; thread < threads; ++thread) others.emplace_back(measure, thread);
  measure(0);
  for (std::thread& other : others) other.join();
  return std::accumulate(rates.begin(), rates.end(), 0.0);
}

}  // namespace

double FlopsPerSecond(int threads, double seconds) {
  return TotalRate(threads, seconds, [](int) { return HWY_DYNAMIC_DISPATCH(MultiplyAndAdd)(); });
}

double BytesPerSecond(int threads, std::span<const float> memory) {
  const size_t share = memory.size() / threads;
  return TotalRate(threads, 0, [&](int thread) {
    return HWY_DYNAMIC_DISPATCH(Read)(memory.subspan(thread * share, share));
  });
}

}  // namespace thimble
#endif
