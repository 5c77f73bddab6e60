#include "backends/channel.h"

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "backends/file_block.h"
#include "ir/rounding.h"
#include "ir/status.h"

namespace thimble {
namespace {

// What one thread moves at a time: a hundred microseconds from the page cache.
constexpr int64_t kPieceBytes = 512 << 10;

struct Transfer {
  Address from;
  Address to;
  int64_t bytes;
  int64_t begun = 0;
  int64_t moved = 0;
};

absl::Status Move(Address from, Address to, int64_t bytes) {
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
  explicit FileChannel(Queue& queue) : queue_(&queue), thread_([this] { Serve(); }) {}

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
    const Transfer& transfer = transfers_[ticket];
    if (const int64_t rest = transfer.bytes - transfer.begun; rest > 0) {
      lock.unlock();
      queue_->RunOnHost(DivideUp(rest, kPieceBytes), [&](int64_t) {
        std::unique_lock own(mutex_);
        MovePiece(ticket, own);
      });
      lock.lock();
    }
    finished_.wait(lock, [&] { return transfer.moved == transfer.bytes; });
    return error_;
  }

  absl::Status EndRun() override {
    std::unique_lock lock(mutex_);
    finished_.wait(lock, [&] {
      return std::ranges::all_of(transfers_, [](const Transfer& t) { return t.moved == t.bytes; });
    });
    transfers_.clear();
    next_ = 0;
    return std::exchange(error_, absl::OkStatus());
  }

 private:
  // The next one of that transfer, if any is left. It lets go of the lock meanwhile.
  void MovePiece(size_t index, std::unique_lock<std::mutex>& lock) {
    const Transfer transfer = transfers_[index];
    const int64_t bytes = std::min(transfer.bytes - transfer.begun, kPieceBytes);
    if (bytes == 0) return;
    transfers_[index].begun += bytes;
    lock.unlock();
    const absl::Status status =
        Move(transfer.from + transfer.begun, transfer.to + transfer.begun, bytes);
    lock.lock();
    error_.Update(status);
    transfers_[index].moved += bytes;
    if (transfers_[index].moved == transfer.bytes) finished_.notify_one();
  }

  void Serve() {
    std::unique_lock lock(mutex_);
    while (true) {
      started_.wait(lock, [&] { return closing_ || next_ < transfers_.size(); });
      if (closing_) return;
      if (transfers_[next_].begun == transfers_[next_].bytes) {
        ++next_;
      } else {
        MovePiece(next_, lock);
      }
    }
  }

  Queue* queue_;
  std::mutex mutex_;
  std::condition_variable started_;
  std::condition_variable finished_;
  std::vector<Transfer> transfers_;  // Those of this run. It keeps its room for the next.
  size_t next_ = 0;                  // All pieces of those before it have begun.
  absl::Status error_;
  bool closing_ = false;
  std::thread thread_;
};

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

std::unique_ptr<Channel> MakeFileChannel(Queue& queue) {
  return std::make_unique<FileChannel>(queue);
}

std::unique_ptr<Channel> MakeQueueChannel(Queue& queue) {
  return std::make_unique<QueueChannel>(queue);
}

}  // namespace thimble
