#include "backends/channel.h"

#include <condition_variable>
#include <cstring>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "backends/file_block.h"
#include "ir/status.h"

namespace thimble {
namespace {

struct Transfer {
  Address from;
  Address to;
  int64_t bytes;
};

absl::Status Move(const Transfer& transfer) {
  const auto& [from, to, bytes] = transfer;
  if (from.host == nullptr) {
    return static_cast<const FileBlock*>(from.block)
        ->Read(from.offset, absl::MakeSpan(to.host, bytes));
  }
  if (to.host == nullptr) {
    return static_cast<const FileBlock*>(to.block)->Write(to.offset,
                                                          absl::MakeSpan(from.host, bytes));
  }
  std::memcpy(to.host, from.host, bytes);
  return absl::OkStatus();
}

class FileChannel final : public Channel {
 public:
  FileChannel() : thread_([this] { Serve(); }) {}

  ~FileChannel() override {
    {
      const std::scoped_lock lock(mutex_);
      closing_ = true;
    }
    started_.notify_one();
    thread_.join();
  }

  absl::StatusOr<int> Start(Address from, Address to, int64_t bytes) override {
    const std::scoped_lock lock(mutex_);
    transfers_.push_back({from, to, bytes});
    started_.notify_one();
    return static_cast<int>(transfers_.size()) - 1;
  }

  absl::Status Join(int ticket) override {
    std::unique_lock lock(mutex_);
    finished_.wait(lock, [&] { return done_ > ticket; });
    return error_;
  }

  absl::Status EndRun() override {
    std::unique_lock lock(mutex_);
    finished_.wait(lock, [&] { return done_ == std::ssize(transfers_); });
    transfers_.clear();
    done_ = 0;
    return std::exchange(error_, absl::OkStatus());
  }

 private:
  void Serve() {
    std::unique_lock lock(mutex_);
    while (true) {
      started_.wait(lock, [&] { return closing_ || done_ < std::ssize(transfers_); });
      if (closing_) return;
      const Transfer transfer = transfers_[done_];
      lock.unlock();
      const absl::Status status = Move(transfer);
      lock.lock();
      error_.Update(status);
      ++done_;
      finished_.notify_one();
    }
  }

  std::mutex mutex_;
  std::condition_variable started_;
  std::condition_variable finished_;
  std::vector<Transfer> transfers_;  // Those of this run. It keeps its room for the next.
  int done_ = 0;
  absl::Status error_;
  bool closing_ = false;
  std::thread thread_;
};

// OpenCL leaves it undefined for two queues to use one buffer at once, so transfers take their turn
// among the kernels.
class QueueChannel final : public Channel {
 public:
  explicit QueueChannel(Queue& queue) : queue_(&queue) {}

  absl::StatusOr<int> Start(Address from, Address to, int64_t bytes) override {
    const bool is_load = from.host != nullptr;
    Tensor host = Tensor::Borrow(DType::kU8, {bytes}, is_load ? from.host : to.host);
    RETURN_IF_ERROR(is_load ? queue_->CopyIn(host, to) : queue_->CopyOut(from, host));
    return 0;
  }
  absl::Status Join(int) override { return absl::OkStatus(); }
  absl::Status EndRun() override { return absl::OkStatus(); }

 private:
  Queue* queue_;
};

}  // namespace

std::unique_ptr<Channel> MakeFileChannel() { return std::make_unique<FileChannel>(); }

std::unique_ptr<Channel> MakeQueueChannel(Queue& queue) {
  return std::make_unique<QueueChannel>(queue);
}

}  // namespace thimble
