#include "backends/host_device.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "ir/plan.h"
#include "ir/status.h"

namespace thimble {
namespace {

class IdleCommand final : public Command {
 public:
  absl::Status Bind(absl::Span<const Address>, Address) override { return absl::OkStatus(); }
  absl::Status Enqueue() override { return absl::OkStatus(); }
};

class HostCommand final : public Command {
 public:
  HostCommand(std::unique_ptr<Kernel> kernel, size_t operands)
      : kernel_(std::move(kernel)), operands_(operands) {}

  int64_t scratch_bytes() const override { return kernel_->scratch_bytes(); }

  absl::Status Bind(absl::Span<const Address> operands, Address scratch) override {
    std::ranges::transform(operands, operands_.begin(), &Address::host);
    scratch_ = scratch.host;
    return absl::OkStatus();
  }

  absl::Status Enqueue() override { return kernel_->Run(operands_, scratch_); }

 private:
  std::unique_ptr<Kernel> kernel_;
  std::vector<std::byte*> operands_;
  std::byte* scratch_ = nullptr;
};

}  // namespace

bool IsCollective(const KernelCall& call) {
  return call.kernel == kAllReduceKernel || call.kernel == kWaitKernel;
}

std::unique_ptr<Command> MakeIdleCommand() { return std::make_unique<IdleCommand>(); }

absl::StatusOr<std::unique_ptr<Command>> HostQueue::CreateCommand(const KernelCall& call) {
  if (IsCollective(call)) return MakeIdleCommand();
  ASSIGN_OR_RETURN(std::unique_ptr<Kernel> kernel, Prepare(call));
  return std::make_unique<HostCommand>(std::move(kernel), call.inputs.size() + call.outputs.size());
}

absl::Status HostQueue::CopyIn(const Tensor& from, Address to) {
  return Tensor::Borrow(from.dtype(), from.shape(), to.host).CopyFrom(from);
}

absl::Status HostQueue::CopyOut(Address from, Tensor& to) {
  return to.CopyFrom(Tensor::Borrow(to.dtype(), to.shape(), from.host));
}

}  // namespace thimble
