#include "backends/dump/job_queue.h"

#include "ir/rounding.h"

namespace thimble {

JobQueue::JobQueue(std::shared_ptr<HostBlock> ring, size_t max_jobs)
    : ring_(std::move(ring)), max_jobs_(max_jobs), thread_([this] { Serve(); }) {}

JobQueue::~JobQueue() {
  {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
  }
  has_work_.notify_one();
  thread_.join();
}

std::byte* JobQueue::Reserve(int64_t bytes) {
  const int64_t capacity = ring_->size();
  bytes = RoundUp(bytes, 64);
  std::unique_lock lock(mutex_);
  int64_t start = 0;
  has_room_.wait(lock, [&] {
    // So a writer that keeps up touches only the first pages.
    if (jobs_.empty()) begin_ = end_ = 0;
    start = end_ % capacity + bytes > capacity ? RoundUp(end_, capacity) : end_;
    return start + bytes - begin_ <= capacity;
  });
  end_ = start + bytes;
  return ring_->data() + start % capacity;
}

void JobQueue::Post(std::function<void()> job) {
  std::unique_lock lock(mutex_);
  has_room_.wait(lock, [&] { return jobs_.size() < max_jobs_; });
  jobs_.emplace_back(std::move(job), end_);
  has_work_.notify_one();
}

void JobQueue::Drain() {
  std::unique_lock lock(mutex_);
  const int64_t goal = jobs_done_ + std::ssize(jobs_);
  has_room_.wait(lock, [&] { return jobs_done_ >= goal; });
}

void JobQueue::Serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    has_work_.wait(lock, [&] { return is_stopping_ || !jobs_.empty(); });
    if (jobs_.empty()) return;
    const std::function<void()> job = std::move(jobs_.front().first);
    lock.unlock();
    job();
    lock.lock();
    begin_ = jobs_.front().second;
    jobs_.pop_front();
    ++jobs_done_;
    has_room_.notify_all();
  }
}

}  // namespace thimble
