#include "backends/ports.h"

#include <algorithm>
#include <functional>
#include <tuple>
#include <utility>

#include "backends/late_memory.h"
#include "backends/slow_tier.h"
#include "ir/state.h"
#include "ir/status.h"

namespace thimble {

Ports::Ports(const Program& program, const Device& device, const Arena& arena)
    : program_(&program), device_(&device), arena_(&arena) {
  const Plan& plan = program.plan;
  for (const auto& [name, type] : plan.signature.inputs) {
    inputs_.push_back({absl::StrCat("input '", name, "'"), type.dtype});
  }
  for (const auto& [name, type] : plan.signature.outputs) {
    outputs_.push_back({absl::StrCat("output '", name, "'"), type.dtype});
  }
  for (const StateLink& link : plan.signature.state) {
    const StateUpdate::Kind kind = UpdateOf(plan, link).kind;
    if (kind == StateUpdate::Kind::kReplace) continue;
    inputs_[link.input].link = link.output;
    inputs_[link.input].appends = kind == StateUpdate::Kind::kAppend;
    outputs_[link.output].link = link.input;
  }
  Ints alignments(plan.buffers.size(), 1);
  for (const Step& step : plan.steps) {
    for (const auto* views : {&step.inputs, &step.outputs}) {
      for (const View& view : *views) {
        alignments[view.buffer] = std::max(alignments[view.buffer], ByteSize(view.type.dtype));
      }
    }
  }
  const std::vector<bool> is_late = LateBuffers(plan);
  for (int i = 0; i < std::ssize(plan.buffers); ++i) {
    const Buffer& buffer = plan.buffers[i];
    if (buffer.kind != Buffer::Kind::kInput && buffer.kind != Buffer::Kind::kOutput) continue;
    Port& port = (buffer.kind == Buffer::Kind::kInput ? inputs_ : outputs_)[buffer.index];
    port.buffers.push_back(i);
    port.is_slow = buffer.is_slow;
    port.is_late = is_late[i];
    port.alignment = std::max(port.alignment, alignments[i]);
  }
  extents_.reserve(inputs_.size() + outputs_.size());
}

absl::Status Ports::Bind(const DimValues& dims) {
  const Signature& signature = program_->plan.signature;
  for (const auto& [ports, infos] :
       {std::pair(&inputs_, &signature.inputs), std::pair(&outputs_, &signature.outputs)}) {
    for (size_t i = 0; i < ports->size(); ++i) {
      Port& port = (*ports)[i];
      if (port.is_late) continue;
      port.shape = Evaluate((*infos)[i].type.shape, dims);
      port.is_attached = false;
      RETURN_IF_ERROR(CheckShape(ToShape(port.shape)));
    }
  }
  return absl::OkStatus();
}

bool Ports::HasShapesOf(absl::Span<const Tensor> inputs) const {
  return std::ranges::equal(inputs, inputs_, [](const Tensor& tensor, const Port& port) {
    return tensor.dtype() == port.dtype && tensor.shape() == port.shape;
  });
}

absl::StatusOr<absl::Span<Tensor>> Ports::OwnResults() {
  if (results_.empty()) {
    std::vector<Tensor> results(outputs_.size());
    for (size_t i = 0; i < results.size(); ++i) {
      const Port& port = outputs_[i];
      if (port.link >= 0 || port.is_late) continue;
      if (std::byte* const place = arena_->address(port.buffers[0]).host) {
        results[i] = Tensor::Borrow(port.dtype, port.shape, place, arena_->owner());
      } else {
        ASSIGN_OR_RETURN(results[i], Tensor::Zeros(port.dtype, port.shape));
      }
    }
    results_ = std::move(results);
  }
  return absl::MakeSpan(results_);
}

bool Ports::AreOwnResults(absl::Span<const Tensor> tensors) const {
  return !std::less<>()(tensors.data(), results_.data()) &&
         std::less<>()(tensors.data(), results_.data() + results_.size());
}

absl::StatusOr<std::optional<Address>> Ports::Locate(const Port& port, const Tensor& tensor,
                                                     bool written) {
  absl::StatusOr<std::optional<Address>> found =
      port.is_slow ? SlowTier::Locate(*device_, tensor) : device_->Locate(tensor, written);
  if (!found.ok()) return WithContext(found.status(), port.label);
  if (tensor.size() == 0) return found;
  const std::optional<Address>& address = *found;
  uintptr_t begin = tensor.byte_offset();
  if (!tensor.is_remote()) {
    const std::byte* const data = *tensor.HostData();
    begin = reinterpret_cast<uintptr_t>(data);
    if (data == nullptr || begin % ByteSize(port.dtype) != 0) {
      return Invalid(port.label, " has no data, or data that is not aligned for ", port.dtype);
    }
    if (arena_->Contains(data)) {
      return Invalid(port.label, " is a result of this runner, which the run would overwrite; ",
                     "pass a Clone() of it");
    }
  }
  // The rest is copied before the first step or after the last, so it is in no step's way.
  if (tensor.is_plain() || address) {
    const auto block = reinterpret_cast<uintptr_t>(address ? address->block : nullptr);
    extents_.push_back({block, begin, begin + tensor.byte_size(), written, &port});
  }
  if (!port.is_slow && begin % port.alignment != 0) return std::nullopt;
  return found;
}

// The two begin at the same place, and the output shows that there is room.
absl::StatusOr<Address> Ports::LocateAppended(const Port& port, const Tensor& input,
                                              const Tensor& output) {
  if (input.storage() != nullptr && input.storage() == output.storage() &&
      input.byte_offset() == output.byte_offset() && output.dtype() == port.dtype &&
      output.shape() == outputs_[port.link].shape) {
    ASSIGN_OR_RETURN(const auto address, Locate(port, output, /*written=*/true));
    if (address || output.size() == 0) return address.value_or(Address());
  }
  return Invalid(port.label, " is state that grows in place, so the run needs a State");
}

absl::Status Ports::ReserveStaging(size_t input) {
  Port& port = inputs_[input];
  int64_t bytes = ByteSize(port.dtype, ElementCount(port.shape));
  if (port.staging.storage != nullptr && bytes <= port.staging.storage->size()) {
    return absl::OkStatus();
  }
  const Plan& plan = program_->plan;
  const Dim bound = plan.buffers[port.buffers[0]].bytes.Substitute(plan.bounds);
  if (bound.is_static() && !device_->memory().block_per_tensor) {
    bytes = std::max(bytes, bound.value());
  }
  port.staging = {};
  ASSIGN_OR_RETURN(port.staging,
                   WithContext(Block::Allocate(*device_, bytes, program_->account), port.label));
  return absl::OkStatus();
}

absl::Status Ports::CheckOverlaps() {
  if (std::ranges::none_of(extents_, &Extent::written)) return absl::OkStatus();
  std::ranges::sort(extents_, {}, [](const Extent& e) { return std::tie(e.block, e.begin); });
  for (auto a = extents_.begin(); a != extents_.end(); ++a) {
    for (auto b = a + 1; b != extents_.end() && b->block == a->block && b->begin < a->end; ++b) {
      if (!a->written && !b->written) continue;
      const auto [written, other] = a->written ? std::pair(a, b) : std::pair(b, a);
      return Invalid(written->port->label, ", which the run writes, shares memory with ",
                     other->port->label);
    }
  }
  return absl::OkStatus();
}

void Ports::Move(Port& port, Address address, const std::shared_ptr<Storage>& storage,
                 absl::FunctionRef<void(int, Address)> moved) {
  if (port.is_attached && port.address == address &&
      (address.block == nullptr ||
       (!port.storage.owner_before(storage) && !storage.owner_before(port.storage)))) {
    return;
  }
  port.is_attached = true;
  port.address = address;
  port.storage = storage;
  for (const int buffer : port.buffers) moved(buffer, address);
}

absl::Status Ports::Attach(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs,
                           absl::FunctionRef<void(int, Address)> moved) {
  if (outputs.size() != outputs_.size()) {
    return Invalid("the model gives ", outputs_.size(), " outputs, but got ", outputs.size());
  }
  extents_.clear();
  for (size_t i = 0; i < inputs.size(); ++i) {
    Port& port = inputs_[i];
    if (port.appends) {
      ASSIGN_OR_RETURN(const Address start, LocateAppended(port, inputs[i], outputs[port.link]));
      Move(port, start, inputs[i].storage(), moved);
      continue;
    }
    ASSIGN_OR_RETURN(const auto address, Locate(port, inputs[i], port.link >= 0));
    port.is_copied = !address && inputs[i].size() > 0 && !port.buffers.empty();
    if (port.is_copied) {
      RETURN_IF_ERROR(ReserveStaging(i));
      Move(port, port.staging.start, port.staging.storage, moved);
    } else {
      Move(port, address.value_or(Address()), inputs[i].storage(), moved);
    }
  }
  const bool are_own = AreOwnResults(outputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    Port& port = outputs_[i];
    Tensor& output = outputs[i];
    if (port.link >= 0 || port.is_late) continue;
    std::optional<Address> address;
    if (!are_own) {
      if (output.dtype() != port.dtype) {
        return Invalid(port.label, " is of ", port.dtype, ", but got a tensor of ", output.dtype());
      }
      if (output.shape() != port.shape) {
        RETURN_IF_ERROR(WithContext(output.SetShape(port.shape), port.label));
      }
      ASSIGN_OR_RETURN(address, Locate(port, output, true));
    }
    const Address slot = arena_->address(port.buffers[0]);
    port.is_copied = !address && output.size() > 0 && !(are_own && slot.host != nullptr);
    Move(port, address.value_or(slot), address ? output.storage() : nullptr, moved);
  }
  RETURN_IF_ERROR(CheckOverlaps());
  for (const auto& [input, output] : program_->plan.signature.state) {
    if (inputs_[input].link < 0 || inputs_[input].appends) continue;
    outputs[output] = inputs[input];
    outputs_[output].is_copied = inputs_[input].is_copied;
    outputs_[output].address = inputs_[input].address;
  }
  return absl::OkStatus();
}

absl::Status Ports::CopyIn(absl::Span<const Tensor> inputs, Queue& queue) const {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Port& port = inputs_[i];
    if (port.is_copied)
      RETURN_IF_ERROR(WithContext(queue.CopyIn(inputs[i], port.address), port.label));
  }
  return absl::OkStatus();
}

absl::Status Ports::CopyOut(absl::Span<Tensor> outputs, Queue& queue) const {
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Port& port = outputs_[i];
    if (port.is_copied)
      RETURN_IF_ERROR(WithContext(queue.CopyOut(port.address, outputs[i]), port.label));
  }
  return absl::OkStatus();
}

int64_t Ports::staging_bytes() const {
  int64_t bytes = 0;
  for (const Port& port : inputs_) {
    if (port.staging.storage != nullptr) bytes += port.staging.storage->size();
  }
  return bytes;
}

}  // namespace thimble
