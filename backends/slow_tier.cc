#include "backends/slow_tier.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "backends/file_block.h"
#include "ir/footprint.h"
#include "ir/placement/placement.h"
#include "ir/status.h"

namespace thimble {
namespace {

class AddressedCommand : public Command {
 public:
  absl::Status Bind(absl::Span<const Address> operands, Address) final {
    std::ranges::copy(operands, operands_.begin());
    return absl::OkStatus();
  }

 protected:
  std::array<Address, 3> operands_;
};

// Its operands are the table, the indices and the result.
class GatherRowsCommand final : public AddressedCommand {
 public:
  GatherRowsCommand(const KernelCall& call, Queue& queue, bool on_host)
      : queue_(&queue),
        rows_(call.inputs[0].shape[0]),
        count_(ElementCount(call.inputs[1].shape)),
        row_bytes_(ByteSize(call.outputs[0].dtype, ElementCount(call.outputs[0].shape) / count_)),
        staging_(on_host ? 0 : count_ * (row_bytes_ + sizeof(int64_t))) {}

  absl::Status Enqueue() override {
    if (staging_.empty()) return Gather(operands_[1].host, operands_[2].host);
    const absl::Span<std::byte> indices = absl::MakeSpan(staging_).first(count_ * sizeof(int64_t));
    const absl::Span<std::byte> result = absl::MakeSpan(staging_).subspan(indices.size());
    RETURN_IF_ERROR(queue_->Read(operands_[1], indices));
    RETURN_IF_ERROR(Gather(indices.data(), result.data()));
    return queue_->Write(result, operands_[2]);
  }

 private:
  absl::Status Gather(const std::byte* indices, std::byte* result) const {
    const auto row_at = [&](int64_t i) {
      int64_t index = 0;
      std::memcpy(&index, indices + i * sizeof(index), sizeof(index));
      return index >= -rows_ && index < 0 ? index + rows_ : index;
    };
    for (int64_t i = 0, run = 1; i < count_; i += run) {
      const int64_t row = row_at(i);
      if (row < 0 || row >= rows_) {
        return Invalid("index ", row, " is out of range for axis 0 of size ", rows_);
      }
      // Rows that follow each other, as positions do, take one read.
      for (run = 1; i + run < count_ && row + run < rows_ && row_at(i + run) == row + run;) ++run;
      const Address from = operands_[0] + row * row_bytes_;
      const absl::Span<std::byte> to(result + i * row_bytes_, run * row_bytes_);
      if (from.host != nullptr) {
        std::memcpy(to.data(), from.host, to.size());
      } else {
        RETURN_IF_ERROR(static_cast<const FileBlock*>(from.block)->Read(from.offset, to));
      }
    }
    return absl::OkStatus();
  }

  Queue* queue_;
  int64_t rows_;
  int64_t count_;
  int64_t row_bytes_;
  std::vector<std::byte> staging_;  // For a device, the indices and then the result.
};

}  // namespace

class SlowTier::TransferCommand final : public AddressedCommand {
 public:
  TransferCommand(const SlowTier& tier, const Buffer& fast, int64_t bytes, Ticket& ticket)
      : tier_(&tier), fast_(&fast), bytes_(bytes), ticket_(&ticket) {}

  absl::Status Enqueue() override {
    Channel& channel = tier_->ChannelFor(*fast_);
    ASSIGN_OR_RETURN(const int number, channel.Start(operands_[0], operands_[1], bytes_));
    *ticket_ = {&channel, number};
    return absl::OkStatus();
  }

 private:
  const SlowTier* tier_;
  const Buffer* fast_;
  int64_t bytes_;
  Ticket* ticket_;
};

class SlowTier::JoinCommand final : public AddressedCommand {
 public:
  explicit JoinCommand(Ticket& ticket) : ticket_(&ticket) {}

  absl::Status Enqueue() override {
    const auto [channel, number] = std::exchange(*ticket_, {});
    if (channel == nullptr) return Invalid("the plan waits for a transfer that never started");
    return channel->Join(number);
  }

 private:
  Ticket* ticket_;
};

SlowTier::SlowTier(const Program& program, const Device& device, Queue& queue, Arena& arena)
    : program_(&program),
      device_(&device),
      queue_(&queue),
      arena_(&arena),
      channel_(device.memory().is_host() ? MakeFileChannel(queue) : MakeQueueChannel(queue)),
      tickets_(program.plan.buffers.size()) {
  if (queue.channel() != nullptr) arena.PreferParts();
}

Channel& SlowTier::ChannelFor(const Buffer& fast) const {
  // An input or an output may lie in the caller's memory, which has no parts.
  const bool is_part = arena_->is_in_parts() && fast.kind == Buffer::Kind::kTemporary;
  return is_part ? *queue_->channel() : *channel_;
}

absl::Status SlowTier::EndRun() {
  std::ranges::fill(tickets_, Ticket());
  absl::Status status = channel_->EndRun();
  if (Channel* own = queue_->channel()) status.Update(own->EndRun());
  return status;
}

absl::StatusOr<Address> SlowTier::Locate(const Device& device, const Tensor& tensor) {
  if (tensor.is_plain()) return Address{*tensor.HostData()};
  auto* const file = dynamic_cast<FileBlock*>(tensor.storage().get());
  if (file == nullptr || !tensor.is_dense() || !device.memory().is_host()) {
    return Invalid("the memory budget keeps it off the device, so it must be a plain tensor");
  }
  return Address{nullptr, file, tensor.byte_offset()};
}

absl::Status SlowTier::Reserve(const DimValues& dims, std::vector<Address>& addresses) {
  std::vector<Lifetime> slots;
  Dim total = 0;
  for (const Buffer& buffer : program_->plan.buffers) {
    const bool is_ours = buffer.is_slow && buffer.kind == Buffer::Kind::kTemporary;
    const Dim bytes =
        is_ours ? CeilDiv(Max(buffer.bytes.Substitute(dims), 0), kSlotAlignment) * kSlotAlignment
                : 0;
    slots.push_back({buffer.first_step, buffer.last_step + 1, bytes.value()});
    total = total + bytes;
  }
  if (total.value() > int64_t{1} << 60) {
    return absl::ResourceExhaustedError("the model's tensors are too large");
  }
  const Placement placement = Place(slots);
  if (placement.size > (block_.storage != nullptr ? block_.storage->size() : 0)) {
    block_ = {};
    if (device_->memory().is_host()) {
      ASSIGN_OR_RETURN(const auto file, FileBlock::Spill(program_->spill_folder, placement.size));
      block_ = {file, {nullptr, file.get()}};
    } else {
      ASSIGN_OR_RETURN(const auto host, HostBlock::Allocate(placement.size, nullptr));
      block_ = {host, {host->data()}};
    }
  }
  for (size_t i = 0; i < slots.size(); ++i) {
    if (slots[i].size > 0) addresses[i] = block_.start + placement.offsets[i];
  }
  return absl::OkStatus();
}

bool SlowTier::Owns(const Step& step) const {
  const auto is_slow = [&](const View& view) {
    return program_->plan.buffers[view.buffer].is_slow;
  };
  return std::ranges::any_of(step.inputs, is_slow) || std::ranges::any_of(step.outputs, is_slow);
}

std::unique_ptr<Command> SlowTier::CreateCommand(const Step& step, const KernelCall& call) {
  const Operand& result = call.outputs[0];
  Ticket& ticket = tickets_[step.outputs[0].buffer];
  if (call.kernel == kWaitKernel) return std::make_unique<JoinCommand>(ticket);
  if (call.kernel == kTransferKernel) {
    const Buffer& from = program_->plan.buffers[step.inputs[0].buffer];
    const Buffer& fast = from.is_slow ? program_->plan.buffers[step.outputs[0].buffer] : from;
    return std::make_unique<TransferCommand>(
        *this, fast, ByteSize(result.dtype, ElementCount(result.shape)), ticket);
  }
  return std::make_unique<GatherRowsCommand>(call, *queue_, device_->memory().is_host());
}

absl::StatusOr<std::vector<Tensor>> AllocateState(const Program& program, const Device& device) {
  const Signature& signature = program.plan.signature;
  std::vector<bool> is_slow(signature.inputs.size());
  for (const Buffer& buffer : program.plan.buffers) {
    if (buffer.kind == Buffer::Kind::kInput && buffer.is_slow) is_slow[buffer.index] = true;
  }
  // On the host each tier's state shares one block, since each block takes whole pages.
  std::array<int64_t, 2> totals = {};
  Ints offsets;
  for (const StateLink& link : signature.state) {
    const auto& [name, type] = signature.inputs[link.input];
    const Dim count = ElementCount(type.shape);
    if (!count.is_static()) return Invalid("the size of state '", name, "' is symbolic");
    int64_t& total = totals[is_slow[link.input] ? 1 : 0];
    offsets.push_back(
        std::exchange(total, total + RoundUp(ByteSize(type.dtype, count.value()), kSlotAlignment)));
  }
  const bool on_host = device.memory().is_host();
  std::shared_ptr<HostBlock> memory;
  std::shared_ptr<SpillFile> file;
  if (on_host && totals[0] > 0) {
    ASSIGN_OR_RETURN(memory, HostBlock::Allocate(totals[0], program.account));
  }
  if (on_host && totals[1] > 0) {
    ASSIGN_OR_RETURN(file, SpillFile::Create(program.spill_folder, totals[1]));
  }

  std::vector<Tensor> state;
  for (const StateLink& link : signature.state) {
    const TensorType& type = signature.inputs[link.input].type;
    const Ints shape = Evaluate(type.shape, {});
    const int64_t offset = offsets[state.size()];
    const int64_t bytes = ByteSize(type.dtype, ElementCount(shape));
    if (on_host && bytes > 0) {
      state.push_back(
          is_slow[link.input]
              ? Tensor::In(type.dtype, shape, std::make_shared<FileBlock>(file, offset, bytes))
              : Tensor::Borrow(type.dtype, shape, memory->data() + offset, memory));
    } else {
      ASSIGN_OR_RETURN(state.emplace_back(),
                       on_host || is_slow[link.input]
                           ? Tensor::Zeros(type.dtype, shape)
                           : device.Zeros(type.dtype, shape, program.account));
    }
  }
  return state;
}

}  // namespace thimble
