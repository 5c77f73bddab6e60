// The executor's part in a plan with control steps: what it does only when the run gets there.
#include <algorithm>
#include <cstring>
#include <utility>

#include "backends/executor.h"
#include "ir/status.h"

namespace thimble {
namespace {

// A device may still be running the commands that were replaced. After so many, it is waited for.
constexpr size_t kMaxRetired = 256;

}  // namespace

absl::Status Executor::PrepareLate(size_t index) {
  const Plan& plan = program_->plan;
  BoundStep& step = steps_[index];
  // A step that was never prepared has no operands.
  if (steering_->NoteSizes(index, dims_) || step.operands.empty()) {
    BoundStep old = std::exchange(step, {});
    if (!on_host_ && old.command != nullptr) retired_.emplace_back(index, std::move(old.command));
    if (retired_.size() >= kMaxRetired) {
      RETURN_IF_ERROR(queue_->Flush());
      RETURN_IF_ERROR(Collect());
    }
    ASSIGN_OR_RETURN(step, BindStep(index, dims_));
    operands_.resize(std::max(operands_.size(), step.operands.size()));
  }
  if (step.command != nullptr && step.command->scratch_bytes() > 0) {
    ASSIGN_OR_RETURN(step.scratch, late_->Scratch(step.command->scratch_bytes()));
    step.has_addresses = false;
  }
  if (!steering_->moves(index)) return absl::OkStatus();
  step.has_addresses = false;
  RETURN_IF_ERROR(
      Relocate(plan, plan.steps[index], dims_, step.operands, [&](int buffer, int64_t bytes) {
        return late_->is_late(buffer) ? late_->Reserve(buffer, bytes, *queue_) : absl::OkStatus();
      }));
  for (const auto& [buffer, offset] : step.operands) {
    if (late_->is_late(buffer)) addresses_[buffer] = late_->block(buffer).start;
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> Executor::ReadScalar(size_t index) {
  RETURN_IF_ERROR(PrepareLate(index));
  const auto [buffer, offset] = steps_[index].operands[0];
  const Address address = addresses_[buffer] + offset;
  int64_t value = 0;  // The host is little-endian, so a bool fills its low byte.
  const absl::Span<std::byte> bytes(reinterpret_cast<std::byte*>(&value),
                                    ByteSize(program_->plan.steps[index].inputs[0].type.dtype));
  if (on_host_) {
    std::memcpy(bytes.data(), address.host, bytes.size());
  } else {
    RETURN_IF_ERROR(queue_->Read(address, bytes));
  }
  return value;
}

absl::Status Executor::EnqueueSteered(absl::Span<Tensor> outputs) {
  const Plan& plan = program_->plan;
  for (const int buffer : late_outputs_) {
    if (ports_.AreOwnResults(outputs)) outputs[plan.buffers[buffer].index] = {};
  }
  late_->Reset();
  steering_->Reset(dims_);
  for (size_t i = 0; i < steps_.size();) {
    absl::StatusOr<size_t> next = i + 1;
    if (steering_->steers(i)) {
      next = steering_->Steer(i, dims_, [&](size_t step) { return ReadScalar(step); });
    } else if (steering_->is_late(i)) {
      if (absl::Status status = PrepareLate(i); !status.ok()) next = std::move(status);
    }
    if (!next.ok()) return WithContext(next.status(), Describe(plan.steps[i].origins));
    RETURN_IF_ERROR(RunStep(i));
    late_->Pass(i, *next);
    i = *next;
  }
  for (const int buffer : late_outputs_) {
    const int index = plan.buffers[buffer].index;
    if (const absl::Status status = GiveLateOutput(buffer, outputs); !status.ok()) {
      return WithContext(status, absl::StrCat("output '", plan.signature.outputs[index].name, "'"));
    }
  }
  return absl::OkStatus();
}

absl::Status Executor::GiveLateOutput(int buffer, absl::Span<Tensor> outputs) {
  const int index = program_->plan.buffers[buffer].index;
  const TensorType& type = program_->plan.signature.outputs[index].type;
  Tensor& output = outputs[index];
  Ints shape = Evaluate(type.shape, dims_);
  RETURN_IF_ERROR(CheckShape(ToShape(shape)));
  const int64_t bytes = ByteSize(type.dtype, ElementCount(shape));
  RETURN_IF_ERROR(late_->Reserve(buffer, bytes, *queue_));
  const Block& block = late_->block(buffer);
  if (!ports_.AreOwnResults(outputs)) {
    if (output.dtype() != type.dtype) {
      return Invalid("it is of ", type.dtype, ", but got a tensor of ", output.dtype());
    }
    RETURN_IF_ERROR(output.SetShape(std::move(shape)));
    RETURN_IF_ERROR(device_->Locate(output, /*written=*/true).status());
  } else if (on_host_ && bytes > 0) {
    output = Tensor::Borrow(type.dtype, std::move(shape), block.start.host, block.storage);
    return absl::OkStatus();
  } else {
    ASSIGN_OR_RETURN(output, Tensor::Zeros(type.dtype, std::move(shape)));
  }
  return bytes > 0 ? queue_->CopyOut(block.start, output) : absl::OkStatus();
}

}  // namespace thimble
