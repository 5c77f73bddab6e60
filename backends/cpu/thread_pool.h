// A small fork-join pool, for one caller at a time.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace thimble {

class ThreadPool {
 public:
  using Body = absl::FunctionRef<void(int64_t task, int worker)>;

  // The caller counts as one of the `threads`.
  static absl::StatusOr<std::unique_ptr<ThreadPool>> Create(int threads);
  ~ThreadPool();

  int threads() const { return static_cast<int>(ranges_.size()); }

  // Calls `body` once for each task below `count`, and returns when all are done. No two calls at
  // once have the same `worker`, which is below threads(). Allocates nothing.
  //
  // Each worker starts on its own stretch of the tasks, in rising order, so that consecutive steps
  // find their data in the same core's cache; when it runs out, it takes from the others' ends.
  // The caller never waits for a worker that has taken no task.
  void Run(int64_t count, Body body);

 private:
  // The tasks that nobody has claimed: the first in the low half, the end in the high half.
  struct alignas(64) Range {
    std::atomic<uint64_t> bits = 0;
  };

  explicit ThreadPool(int threads) : ranges_(threads) {}
  void Work(int worker);
  void Serve(int worker);

  std::vector<Range> ranges_;
  // Valid for whoever holds a claim on a task, since Run cannot return before that task is done.
  const Body* body_ = nullptr;
  int64_t first_task_ = 0;
  alignas(64) std::atomic<int64_t> unfinished_ = 0;
  alignas(64) std::atomic<uint32_t> epoch_ = 0;
  std::atomic<int> sleepers_ = 0;
  std::atomic<bool> stopping_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace thimble
