#include "backends/collectives.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "ir/plan.h"
#include "ir/status.h"

namespace thimble {
namespace {

// A sum that has started and has not been waited for.
struct PendingSum {
  Address place;
  Communicator::Ticket ticket;
  const Tensor* staging;  // Null if it is summed where it lies.
};

// What the commands of one queue share.
struct Sums {
  Queue* queue;
  Communicator* communicator;
  std::vector<PendingSum> pending;
};

class PlacedCommand : public Command {
 public:
  explicit PlacedCommand(Sums& sums) : sums_(&sums) {}

  absl::Status Bind(absl::Span<const Address> operands, Address) final {
    place_ = operands.back();
    return absl::OkStatus();
  }

 protected:
  Sums* sums_;
  Address place_;
};

class StartCommand final : public PlacedCommand {
 public:
  StartCommand(Sums& sums, DType dtype, int64_t count, std::optional<Tensor> staging)
      : PlacedCommand(sums), dtype_(dtype), count_(count), staging_(std::move(staging)) {}

  absl::Status Enqueue() override {
    std::byte* data = place_.host;
    if (staging_) {
      RETURN_IF_ERROR(sums_->queue->CopyOut(place_, *staging_));
      RETURN_IF_ERROR(sums_->queue->Wait());
      data = staging_->data();
    }
    ASSIGN_OR_RETURN(const auto ticket, sums_->communicator->StartSum(dtype_, data, count_));
    sums_->pending.push_back({place_, ticket, staging_ ? &*staging_ : nullptr});
    return absl::OkStatus();
  }

 private:
  DType dtype_;
  int64_t count_;
  std::optional<Tensor> staging_;
};

class WaitCommand final : public PlacedCommand {
 public:
  using PlacedCommand::PlacedCommand;

  absl::Status Enqueue() override {
    const auto found = std::ranges::find(sums_->pending, place_, &PendingSum::place);
    if (found == sums_->pending.end())
      return Invalid("the plan waits for a sum that never started");
    const PendingSum sum = *found;
    sums_->pending.erase(found);
    RETURN_IF_ERROR(sums_->communicator->Wait(sum.ticket));
    return sum.staging != nullptr ? sums_->queue->CopyIn(*sum.staging, place_) : absl::OkStatus();
  }
};

class CollectiveQueue final : public Queue {
 public:
  CollectiveQueue(std::unique_ptr<Queue> inner, Communicator& communicator, bool on_host)
      : inner_(std::move(inner)), sums_{inner_.get(), &communicator}, on_host_(on_host) {}

  absl::StatusOr<std::unique_ptr<Command>> CreateCommand(const KernelCall& call) override {
    if (call.kernel == kWaitKernel) return std::make_unique<WaitCommand>(sums_);
    if (call.kernel != kAllReduceKernel) return inner_->CreateCommand(call);
    const Operand& sum = call.outputs[0];
    std::optional<Tensor> staging;
    if (!on_host_) {
      ASSIGN_OR_RETURN(staging, Tensor::Zeros(sum.dtype, sum.shape));
    }
    return std::make_unique<StartCommand>(sums_, sum.dtype, ElementCount(sum.shape),
                                          std::move(staging));
  }

  absl::Status CopyIn(const Tensor& from, Address to) override { return inner_->CopyIn(from, to); }
  absl::Status CopyOut(Address from, Tensor& to) override { return inner_->CopyOut(from, to); }

  absl::Status Flush() override {
    absl::Status status = inner_->Flush();
    // A run that failed leaves sums under way, in memory that its caller may now free.
    for (const PendingSum& sum : sums_.pending) status.Update(sums_.communicator->Wait(sum.ticket));
    sums_.pending.clear();
    return status;
  }

  absl::Status Wait() override { return inner_->Wait(); }
  void SetProfiling(bool on) override { inner_->SetProfiling(on); }
  Channel* channel() override { return inner_->channel(); }
  void RunOnHost(int64_t count, absl::FunctionRef<void(int64_t)> task) override {
    inner_->RunOnHost(count, task);
  }

 private:
  std::unique_ptr<Queue> inner_;
  Sums sums_;
  bool on_host_;
};

class CollectiveDevice final : public Device {
 public:
  CollectiveDevice(std::shared_ptr<const Device> inner, std::shared_ptr<Communicator> communicator)
      : inner_(std::move(inner)), communicator_(std::move(communicator)) {}

  const Target& target() const override { return inner_->target(); }
  std::string description() const override { return inner_->description(); }

  absl::StatusOr<std::unique_ptr<Queue>> OpenQueue(const QueueOptions& options) const override {
    ASSIGN_OR_RETURN(std::unique_ptr<Queue> queue, inner_->OpenQueue(options));
    return std::make_unique<CollectiveQueue>(std::move(queue), *communicator_, memory().is_host());
  }

  int index() const override { return inner_->index(); }
  MemoryTraits memory() const override { return inner_->memory(); }
  absl::StatusOr<std::shared_ptr<Storage>> Allocate(
      int64_t bytes, std::shared_ptr<MemoryAccount> account) const override {
    return inner_->Allocate(bytes, std::move(account));
  }
  absl::StatusOr<std::shared_ptr<Storage>> Part(const std::shared_ptr<Storage>& block,
                                                int64_t offset, int64_t bytes) const override {
    return inner_->Part(block, offset, bytes);
  }
  absl::StatusOr<std::optional<Address>> Locate(const Tensor& tensor, bool written) const override {
    return inner_->Locate(tensor, written);
  }

 private:
  std::shared_ptr<const Device> inner_;
  std::shared_ptr<Communicator> communicator_;
};

}  // namespace

std::shared_ptr<const Device> WithCollectives(std::shared_ptr<const Device> device,
                                              std::shared_ptr<Communicator> communicator) {
  return std::make_shared<CollectiveDevice>(std::move(device), std::move(communicator));
}

}  // namespace thimble
