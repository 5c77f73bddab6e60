// A bounded queue of work and of its bytes, for one producer and a thread of its own.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

#include "backends/memory.h"

namespace thimble {

class JobQueue {
 public:
  JobQueue(std::shared_ptr<HostBlock> ring, size_t max_jobs);
  JobQueue(const JobQueue&) = delete;
  JobQueue& operator=(const JobQueue&) = delete;
  // Does the jobs that are left.
  ~JobQueue();

  // Waits for room for the bytes of the next job, which may take up to half of the ring.
  std::byte* Reserve(int64_t bytes);
  // Waits while the queue is full. Jobs run in order, and must not throw.
  void Post(std::function<void()> job);
  // Waits for the jobs that were posted before. Any thread may call it.
  void Drain();

 private:
  void Serve();

  const std::shared_ptr<HostBlock> ring_;
  const size_t max_jobs_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_room_;
  // Each with the end of its bytes. The first stays here while it runs.
  std::deque<std::pair<std::function<void()>, int64_t>> jobs_;
  int64_t jobs_done_ = 0;
  // The bytes in use, counted without wrapping round.
  int64_t begin_ = 0;
  int64_t end_ = 0;
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace thimble
