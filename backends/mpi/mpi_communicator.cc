#include "backends/mpi/mpi_communicator.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <string_view>
#include <thread>

#include "ir/status.h"

namespace thimble {
namespace {

// MPI counts elements in an int.
constexpr int64_t kMaxCount = int64_t{1} << 30;
// A sum advances only inside a call of MPI, and MPI_Wait spins, which would take a core from the
// backward pass. So the thread polls in bursts and sleeps in between.
constexpr int kPollsPerBurst = 64;
constexpr std::chrono::microseconds kPause(100);

absl::Status Check(int code, std::string_view call) {
  if (code == MPI_SUCCESS) return absl::OkStatus();
  std::array<char, MPI_MAX_ERROR_STRING> text = {};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  return absl::UnavailableError(absl::StrCat(call, ": ", std::string_view(text.data(), length)));
}

class MpiGroup final : public Communicator {
 public:
  MpiGroup(MPI_Comm own, int rank, int size)
      : own_(own), rank_(rank), size_(size), thread_([this] { Serve(); }) {}

  ~MpiGroup() override {
    {
      const std::lock_guard lock(mutex_);
      closing_ = true;
    }
    changed_.notify_all();
    thread_.join();
    MPI_Comm_free(&own_);
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  absl::StatusOr<Ticket> StartSum(DType dtype, void* data, int64_t count) override {
    if (dtype != DType::kF32 && dtype != DType::kF64 && dtype != DType::kI64) {
      return Unsupported("cannot sum ", dtype, " over processes");
    }
    const std::lock_guard lock(mutex_);
    RETURN_IF_ERROR(error_);
    sums_.push_back({dtype, static_cast<std::byte*>(data), count});
    changed_.notify_all();
    return Ticket{finished_ + std::ssize(sums_)};
  }

  absl::Status Wait(Ticket ticket) override {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return finished_ >= static_cast<int64_t>(ticket); });
    return error_;
  }

 private:
  struct Sum {
    DType dtype;
    std::byte* data;
    int64_t count;
  };

  void Serve() {
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [&] { return closing_ || !sums_.empty(); });
      if (sums_.empty()) return;
      if (error_.ok()) {
        const Sum sum = sums_.front();
        lock.unlock();
        const absl::Status status = Add(sum);
        lock.lock();
        error_ = status;
      }
      sums_.pop_front();
      ++finished_;
      changed_.notify_all();
    }
  }

  absl::Status Add(const Sum& sum) const {
    const MPI_Datatype type = sum.dtype == DType::kF32   ? MPI_FLOAT
                              : sum.dtype == DType::kF64 ? MPI_DOUBLE
                                                         : MPI_INT64_T;
    for (int64_t start = 0; start < sum.count; start += kMaxCount) {
      const auto count = static_cast<int>(std::min(kMaxCount, sum.count - start));
      MPI_Request request = MPI_REQUEST_NULL;
      RETURN_IF_ERROR(Check(MPI_Iallreduce(MPI_IN_PLACE, sum.data + ByteSize(sum.dtype, start),
                                           count, type, MPI_SUM, own_, &request),
                            "MPI_Iallreduce"));
      for (int64_t polls = 1; request != MPI_REQUEST_NULL; ++polls) {
        int done = 0;
        RETURN_IF_ERROR(Check(MPI_Test(&request, &done, MPI_STATUS_IGNORE), "MPI_Test"));
        if (polls % kPollsPerBurst == 0) std::this_thread::sleep_for(kPause);
      }
    }
    return absl::OkStatus();
  }

  MPI_Comm own_;
  int rank_;
  int size_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Sum> sums_;  // Started and not finished. They finish in order.
  int64_t finished_ = 0;
  absl::Status error_;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<Communicator>> MpiCommunicator(MPI_Comm processes) {
  int started = 0;
  int ended = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&ended);
  int level = MPI_THREAD_SINGLE;
  if (started != 0 && ended == 0) MPI_Query_thread(&level);
  if (level < MPI_THREAD_SERIALIZED) {
    return absl::FailedPreconditionError(
        "MPI must be running, from MPI_Init_thread with at least MPI_THREAD_SERIALIZED");
  }
  if (processes == MPI_COMM_NULL) return Invalid("the communicator is MPI_COMM_NULL");
  MPI_Comm own = MPI_COMM_NULL;
  RETURN_IF_ERROR(Check(MPI_Comm_dup(processes, &own), "MPI_Comm_dup"));
  MPI_Comm_set_errhandler(own, MPI_ERRORS_RETURN);
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(own, &rank);
  MPI_Comm_size(own, &size);
  return std::make_shared<MpiGroup>(own, rank, size);
}

}  // namespace thimble
