// Threads stand in for the processes of a run.

#include <cmath>
#include <condition_variable>
#include <cstring>
#include <map>
#include <mutex>
#include <thread>

#include "gmock/gmock.h"
#include "ir/io/scratch_folder.h"
#include "tools/api/train/testing.h"

namespace thimble {
namespace {

using testing::DoubleNear;
using testing::HasSubstr;
using testing::Pointwise;

// What each thread has put into each sum.
struct Exchange {
  std::mutex mutex;
  std::condition_variable changed;
  std::map<int64_t, std::map<int, Tensor>> sums;
};

class ThreadCommunicator final : public Communicator {
 public:
  ThreadCommunicator(Exchange& exchange, int rank, int size)
      : exchange_(exchange), rank_(rank), size_(size) {}

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  absl::StatusOr<Ticket> StartSum(DType dtype, void* data, int64_t count) override {
    const int64_t ticket = std::ssize(results_);
    results_.push_back(Tensor::Borrow(dtype, {count}, data));
    const std::scoped_lock lock(exchange_.mutex);
    exchange_.sums[ticket][rank_] = results_.back().Clone();
    exchange_.changed.notify_all();
    return Ticket{ticket};
  }

  absl::Status Wait(Ticket ticket) override {
    std::unique_lock lock(exchange_.mutex);
    const auto& parts = exchange_.sums[static_cast<int64_t>(ticket)];
    exchange_.changed.wait(lock, [&] { return std::ssize(parts) == size_; });
    Tensor& result = results_[static_cast<size_t>(ticket)];
    std::memset(result.data(), 0, result.byte_size());
    for (const auto& [rank, part] : parts) {
      if (part.type() != result.type()) return absl::InternalError("the sums are out of step");
      for (int64_t i = 0; i < part.size(); ++i) {
        if (part.dtype() == DType::kI64) {
          result.values<int64_t>()[i] += part.values<int64_t>()[i];
        } else {
          result.SetFromDouble(i, result.GetAsDouble(i) + part.GetAsDouble(i));
        }
      }
    }
    return absl::OkStatus();
  }

 private:
  Exchange& exchange_;
  int rank_;
  int size_;
  std::vector<Tensor> results_;
};

struct Outcome {
  absl::StatusOr<FitResult> result;
  std::vector<double> losses;
  Tensor weight;
};

// `adjust` may give a process other data or options.
using Adjust = std::function<void(int rank, TensorMap&, FitOptions&)>;

std::vector<Outcome> FitOn(int processes, FitOptions common, const Adjust& adjust = nullptr) {
  const TrainingExecutable executable =
      CompileTraining(ModelOf(kLinear),
                      {.max_batch = (common.data.batch + processes - 1) / processes,
                       .optimizer = {.momentum = 0.9, .clip_norm = 0.4},
                       .accumulates = common.accumulate > 1,
                       .processes = processes})
          .value();
  common.schedule = {0.2};
  Exchange exchange;
  std::vector<Outcome> outcomes(processes);
  std::vector<std::thread> threads;
  threads.reserve(processes);
  for (int rank = 0; rank < processes; ++rank) {
    threads.emplace_back([&, rank] {
      const auto communicator = std::make_shared<ThreadCommunicator>(exchange, rank, processes);
      Trainer trainer =
          Trainer::Create(executable, {.threads = 1, .communicator = communicator}).value();
      TensorMap data = Points(11);
      data["labels"].values<int64_t>()[4] = -100;
      Outcome& outcome = outcomes[rank];
      FitOptions options = Logging(common, outcome.losses);
      if (adjust) adjust(rank, data, options);
      outcome.result = Fit(trainer, ExamplesOf(data), options);
      outcome.weight = trainer.Weight("w").value_or(Tensor());
    });
  }
  for (std::thread& thread : threads) thread.join();
  return outcomes;
}

// Batches of 5, 5 and 1 have uneven shares, and empty ones.
TEST(DataParallel, GivesTheLossesOfOneProcess) {
  for (const int accumulate : {1, 2}) {
    const FitOptions options = {.data = {.batch = 5},
                                .steps = 7,
                                .accumulate = accumulate,
                                .held_out = ExamplesOf(Points(6, 2))};
    const Outcome one = FitOn(1, options).front();
    for (const int processes : {2, 3}) {
      const std::vector<Outcome> several = FitOn(processes, options);
      for (const Outcome& outcome : several) {
        ASSERT_EQ(outcome.result.status(), absl::OkStatus());
        EXPECT_THAT(outcome.losses, Pointwise(DoubleNear(1e-5), one.losses));
        EXPECT_TRUE(AllClose(outcome.weight, one.weight, 1e-5));
        EXPECT_EQ(outcome.weight, several.front().weight);
        EXPECT_EQ(outcome.result->evaluation->examples, 6);
        EXPECT_NEAR(outcome.result->evaluation->loss, one.result->evaluation->loss, 1e-5);
        EXPECT_EQ(outcome.result->evaluation->accuracy, one.result->evaluation->accuracy);
      }
    }
  }
}

TEST(DataParallel, StopsTogetherAndResumesFromTheLeadersFolder) {
  const ScratchFolder folder;
  const FitOptions options = {.data = {.batch = 5}, .steps = 7};
  const auto keep = [&](int rank, TensorMap&, FitOptions& own) {
    own.checkpoint = {folder / std::to_string(rank), CheckpointOptions::Existing::kResume};
  };
  for (const Outcome& stopped : FitOn(2, options, [&](int rank, TensorMap& data, FitOptions& own) {
         keep(rank, data, own);
         if (rank == 1) own.should_stop = [asked = 0]() mutable { return ++asked > 4; };
       })) {
    EXPECT_TRUE(stopped.result.value().was_stopped);
    EXPECT_EQ(stopped.losses.size(), 4);
  }
  EXPECT_THAT(folder.List(), testing::ElementsAre("0"));
  const Outcome whole = FitOn(2, options).front();
  for (const Outcome& resumed : FitOn(2, options, keep)) {
    EXPECT_EQ(resumed.losses, std::vector(whole.losses.begin() + 4, whole.losses.end()));
    EXPECT_EQ(resumed.weight, whole.weight);
  }
}

TEST(DataParallel, TheLeaderHearsOfAnothersError) {
  const auto expect = [](std::string_view message, const std::function<void(TensorMap&)>& spoil) {
    const auto outcomes = FitOn(2, {.data = {.batch = 4}, .steps = 3, .shuffle = false},
                                [&](int rank, TensorMap& data, FitOptions&) {
                                  if (rank == 1) spoil(data);
                                });
    EXPECT_THAT(outcomes[0].result.status().message(), HasSubstr(message));
    EXPECT_FALSE(absl::IsAborted(outcomes[0].result.status()));
    EXPECT_TRUE(absl::IsAborted(outcomes[1].result.status()));
  };
  expect("process 1: the examples: array 'labels': label 5",
         [](TensorMap& data) { data["labels"].values<int64_t>()[0] = 5; });
  expect("process 1: differs from process 0 in its number of examples",
         [](TensorMap& data) { data = Points(12); });
  expect("not finite (NaN) at step 2",
         [](TensorMap& data) { data["x"].values<float>()[2 * 7] = NAN; });
}

}  // namespace
}  // namespace thimble
