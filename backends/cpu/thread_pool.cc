#include "backends/cpu/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "hwy/cache_control.h"

namespace thimble {
namespace {

// Waking a sleeping worker takes tens of microseconds, so it stays awake over the serial steps of a
// run and the gap between two runs, but not over a pause that anyone would notice.
constexpr std::chrono::microseconds kSpinTime(500);

// Waits for `done` with the processor's pause hint, for a microsecond or so.
template <typename Condition>
bool SpinBriefly(const Condition& done) {
  for (int i = 0; i < 64; ++i) {
    if (done()) return true;
    hwy::Pause();
  }
  return false;
}

std::optional<int64_t> Claim(std::atomic<uint64_t>& range, bool from_front) {
  uint64_t bits = range.load(std::memory_order_relaxed);
  while (true) {
    const auto first = static_cast<uint32_t>(bits);
    const auto end = static_cast<uint32_t>(bits >> 32);
    if (first == end) return std::nullopt;
    const uint64_t rest = from_front ? bits + 1 : bits - (uint64_t{1} << 32);
    if (range.compare_exchange_weak(bits, rest, std::memory_order_acquire,
                                    std::memory_order_relaxed)) {
      return from_front ? first : end - 1;
    }
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<ThreadPool>> ThreadPool::Create(int threads) {
  std::unique_ptr<ThreadPool> pool(new ThreadPool(threads));
  try {
    for (int worker = 1; worker < threads; ++worker)
      pool->workers_.emplace_back(&ThreadPool::Serve, pool.get(), worker);
  } catch (const std::system_error& error) {
    return absl::ResourceExhaustedError(
        absl::StrCat("cannot start ", threads, " threads: ", error.what()));
  }
  return pool;
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  ++epoch_;
  epoch_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::Run(int64_t count, Body body) {
  if (count <= 1 || workers_.empty()) {
    for (int64_t task = 0; task < count; ++task) body(task, 0);
    return;
  }
  constexpr int64_t kMaxRound = int64_t{1} << 31;  // A range holds 32-bit numbers.
  body_ = &body;
  for (first_task_ = 0; first_task_ < count; first_task_ += kMaxRound) {
    const auto tasks = static_cast<uint64_t>(std::min(count - first_task_, kMaxRound));
    unfinished_.store(static_cast<int64_t>(tasks), std::memory_order_relaxed);
    for (size_t i = 0; i < ranges_.size(); ++i) {
      const auto boundary = [&](size_t n) {
        return (tasks * n + ranges_.size() - 1) / ranges_.size();
      };
      ranges_[i].bits.store(boundary(i) | boundary(i + 1) << 32, std::memory_order_release);
    }
    ++epoch_;
    if (sleepers_ > 0) epoch_.notify_all();
    Work(0);
    while (!SpinBriefly([&] { return unfinished_.load(std::memory_order_acquire) == 0; }))
      std::this_thread::yield();
  }
}

void ThreadPool::Work(int worker) {
  int64_t done = 0;
  for (int i = 0; i < threads(); ++i) {
    std::atomic<uint64_t>& range = ranges_[(worker + i) % threads()].bits;
    while (const std::optional<int64_t> task = Claim(range, /*from_front=*/i == 0)) {
      (*body_)(first_task_ + *task, worker);
      ++done;
    }
  }
  if (done > 0) unfinished_.fetch_sub(done, std::memory_order_release);
}

void ThreadPool::Serve(int worker) {
  uint32_t seen = 0;
  while (true) {
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    while (!SpinBriefly([&] { return epoch_.load(std::memory_order_relaxed) != seen; })) {
      if (std::chrono::steady_clock::now() < deadline) {
        std::this_thread::yield();  // In case there are more threads than cores.
      } else {
        ++sleepers_;
        epoch_.wait(seen);
        --sleepers_;
      }
    }
    seen = epoch_;
    if (stopping_) return;
    Work(worker);
  }
}

}  // namespace thimble
