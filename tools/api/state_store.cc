#include "tools/api/state_store.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "backends/device.h"
#include "ir/state.h"
#include "ir/status.h"
#include "tools/api/no_throw.h"

namespace thimble {
namespace {

// Where the elements of a tensor go if `axis` is outermost, and whether that is where they are.
struct AxisMove {
  AxisMove(const Tensor& tensor, int axis) {
    const absl::Span<const int64_t> shape = tensor.shape();
    if (axis == 0) return;
    before = ElementCount(shape.first(axis));
    length = shape[axis];
    run_bytes = ByteSize(tensor.dtype(), ElementCount(shape.subspan(axis + 1)));
  }

  bool is_needed() const { return before > 1 && length > 1 && run_bytes > 0; }

  int64_t before = 1;
  int64_t length = 1;
  int64_t run_bytes = 0;
};

// A plain tensor with the elements of `tensor` moved to have `axis` outermost, or moved back.
absl::StatusOr<Tensor> MoveAxis(const Tensor& tensor, int axis, bool back) {
  ASSIGN_OR_RETURN(Tensor moved, Tensor::Zeros(tensor.dtype(), tensor.shape()));
  const AxisMove move(tensor, axis);
  if (!move.is_needed()) {
    RETURN_IF_ERROR(tensor.CopyTo(moved));
    return moved;
  }
  ASSIGN_OR_RETURN(const Tensor plain, tensor.ToPlain());
  const int64_t rows = back ? move.length : move.before;
  const int64_t columns = back ? move.before : move.length;
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) {
      std::memcpy(moved.data() + (j * rows + i) * move.run_bytes,
                  plain.data() + (i * columns + j) * move.run_bytes, move.run_bytes);
    }
  }
  return moved;
}

}  // namespace

absl::StatusOr<State> StateStore::Create(std::shared_ptr<const Device> device,
                                         std::vector<ModelPort> inputs,
                                         absl::Span<const StateLink> links, DimValues dims) {
  if (links.empty()) return Invalid("the model has no state; Model::WithState gives it some");
  auto store = std::make_unique<StateStore>();
  store->is_state_.resize(inputs.size());
  for (const StateLink& link : links) {
    const std::string& name = inputs[link.input].name;
    const std::optional<TensorType>& type = inputs[link.input].type;
    if (!type) return Invalid("input '", name, "' is state, so the model must declare its rank");
    ASSIGN_OR_RETURN(Tensor value, device->Zeros(type->dtype, {0}));
    ASSIGN_OR_RETURN(Tensor spare, device->Zeros(type->dtype, {0}));
    store->slots_.push_back({.link = link, .value = std::move(value), .spare = std::move(spare)});
    store->is_state_[link.input] = true;
  }
  store->device_ = std::move(device);
  store->inputs_ = std::move(inputs);
  store->dims_ = std::move(dims);
  return State(std::move(store));
}

absl::Status StateStore::CheckLinks(absl::Span<const StateLink> links) const {
  if (std::ranges::equal(links, slots_, {}, {}, &Slot::link)) return absl::OkStatus();
  return Invalid("the state was made for another model");
}

absl::Status StateStore::CheckFits(const Signature& signature, const Device& device) const {
  RETURN_IF_ERROR(CheckLinks(signature.state));
  if (!std::ranges::equal(signature.inputs, inputs_, {}, &TensorInfo::name, &ModelPort::name)) {
    return Invalid("the state was made for a model with other inputs");
  }
  if (device.memory().space != device_->memory().space) {
    return Invalid("the state was made for another device");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Tensor>> StateStore::Order(const TensorMap& named) const {
  std::vector<TensorInfo> wanted;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const std::string& name = inputs_[i].name;
    if (!is_state_[i]) {
      wanted.push_back({name, inputs_[i].type.value_or(TensorType())});
    } else if (named.contains(name)) {
      return Invalid("input '", name, "' comes from the state; set it there");
    }
  }
  return OrderInputs(wanted, named);
}

Ints StateStore::FreshShape(const Slot& slot, const DimValues& dims) const {
  const TensorType type = inputs_[slot.link.input].type.value_or(TensorType());
  Ints shape;
  for (const Dim& declared : type.shape) {
    const Dim size = declared.Substitute(dims);
    shape.push_back(size.is_static() ? size.value() : 0);
  }
  return shape;
}

absl::StatusOr<std::vector<Tensor>> StateStore::Complete(absl::Span<const Tensor> given) const {
  if (given.size() + slots_.size() != inputs_.size()) {
    return Invalid("the model takes ", inputs_.size() - slots_.size(),
                   " inputs besides its state, but got ", given.size());
  }
  std::vector<Tensor> inputs(inputs_.size());
  for (size_t i = 0, next = 0; i < inputs.size(); ++i) {
    if (!is_state_[i]) inputs[i] = given[next++];
  }
  for (const Slot& slot : slots_) {
    if (!slot.is_fresh) inputs[slot.link.input] = slot.value;
  }
  if (std::ranges::none_of(slots_, &Slot::is_fresh)) return inputs;

  DimValues dims = dims_;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<TensorType>& type = inputs_[i].type;
    const auto is_fresh = [&](const Slot& slot) {
      return slot.is_fresh && std::cmp_equal(slot.link.input, i);
    };
    if (!type || type->rank() != inputs[i].rank() || std::ranges::any_of(slots_, is_fresh))
      continue;
    for (int axis = 0; axis < type->rank(); ++axis) {
      if (const auto symbol = type->shape[axis].symbol()) {
        dims.emplace(*symbol, inputs[i].shape()[axis]);
      }
    }
  }
  for (const Slot& slot : slots_) {
    if (!slot.is_fresh) continue;
    // No memory yet, since the run may refuse these sizes.
    const Ints shape = FreshShape(slot, dims);
    RETURN_IF_ERROR(CheckShape(ToShape(shape)));
    inputs[slot.link.input] = Tensor::Borrow(slot.value.dtype(), shape, nullptr);
  }
  return inputs;
}

absl::Status StateStore::Rearrange(Slot& slot, int outer) {
  if (slot.outer == outer) return absl::OkStatus();
  if (AxisMove(slot.value, slot.outer).is_needed() || AxisMove(slot.value, outer).is_needed()) {
    ASSIGN_OR_RETURN(const Tensor dense, MoveAxis(slot.value, slot.outer, /*back=*/true));
    ASSIGN_OR_RETURN(const Tensor moved, MoveAxis(dense, outer, /*back=*/false));
    RETURN_IF_ERROR(slot.value.CopyFrom(moved));
    copied_bytes_ += moved.byte_size();
  }
  slot.outer = outer;
  return absl::OkStatus();
}

absl::Status StateStore::Reserve(Slot& slot, int64_t needed, int64_t wanted,
                                 const Program& program) {
  std::shared_ptr<Storage> storage = slot.value.storage();
  if (storage != nullptr && storage->size() >= needed) return absl::OkStatus();
  if (auto* block = dynamic_cast<HostBlock*>(storage.get())) {
    RETURN_IF_ERROR(block->Grow(wanted));
  } else {
    ASSIGN_OR_RETURN(storage, device_->Allocate(wanted, program.account));
    Tensor moved = Tensor::In(slot.value.dtype(), slot.value.shape(), storage);
    RETURN_IF_ERROR(slot.value.CopyTo(moved));
    copied_bytes_ += moved.byte_size();
  }
  slot.value = Tensor::In(slot.value.dtype(), slot.value.shape(), std::move(storage));
  return absl::OkStatus();
}

absl::Status StateStore::Lend(const Program& program, absl::Span<Tensor> inputs,
                              absl::Span<Tensor> outputs) {
  const Plan& plan = program.plan;
  ASSIGN_OR_RETURN(const DimValues dims, BindSymbols(plan.signature, inputs));
  RETURN_IF_ERROR(CheckBounds(dims, plan.bounds));
  for (Slot& slot : slots_) {
    const auto [input, output] = slot.link;
    const StateUpdate update = UpdateOf(plan, slot.link);
    if (slot.is_fresh) {
      ASSIGN_OR_RETURN(const Tensor zeros,
                       Tensor::Zeros(slot.value.dtype(), inputs[input].shape()));
      RETURN_IF_ERROR(slot.value.CopyFrom(zeros));
      slot.outer = update.axis;
    }
    RETURN_IF_ERROR(Rearrange(slot, update.axis));
    if (update.kind == StateUpdate::Kind::kReplace) {
      outputs[output] = slot.spare;
    } else if (update.kind == StateUpdate::Kind::kAppend) {
      const TensorType& next = plan.signature.outputs[output].type;
      Ints shape = Evaluate(next.shape, dims);
      RETURN_IF_ERROR(CheckShape(ToShape(shape)));
      const int64_t needed =
          std::max(ByteSize(next.dtype, ElementCount(shape)), slot.value.byte_size());
      // Room for the bounds if the length has one, and otherwise for twice as much as now.
      const Dim& length = plan.signature.inputs[input].type.shape[update.axis];
      const Dim most = ElementCount(next.shape).Substitute(plan.bounds).Substitute(dims);
      const int64_t wanted = length.Substitute(plan.bounds).is_static()
                                 ? ByteSize(next.dtype, std::min(most.value(), kMaxElements))
                                 : 2 * needed;
      RETURN_IF_ERROR(WithContext(Reserve(slot, needed, std::max(needed, wanted), program),
                                  absl::StrCat("state '", inputs_[input].name, "'")));
      outputs[output] = Tensor::In(next.dtype, std::move(shape), slot.value.storage());
    }
    inputs[input] = slot.value;
  }
  return absl::OkStatus();
}

void StateStore::Advance(const Plan& plan, absl::Span<Tensor> outputs) {
  for (Slot& slot : slots_) {
    if (UpdateOf(plan, slot.link).kind == StateUpdate::Kind::kReplace) slot.spare = slot.value;
    slot.value = std::move(outputs[slot.link.output]);
    slot.is_fresh = false;
  }
}

absl::StatusOr<size_t> StateStore::Find(std::string_view input) const {
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (inputs_[slots_[i].link.input].name == input) return i;
  }
  return absl::NotFoundError(absl::StrCat("the state holds no input '", input, "'"));
}

State::State(std::unique_ptr<StateStore> store) : store_(std::move(store)) {}
State::State(State&&) noexcept = default;
State& State::operator=(State&&) noexcept = default;
State::~State() = default;

std::vector<std::string> State::names() const {
  std::vector<std::string> names;
  names.reserve(store_->slots_.size());
  for (const auto& slot : store_->slots_) names.push_back(store_->inputs_[slot.link.input].name);
  return names;
}

absl::StatusOr<Ints> State::Shape(std::string_view input) const {
  ASSIGN_OR_RETURN(const size_t index, store_->Find(input));
  const auto& slot = store_->slots_[index];
  return slot.is_fresh ? store_->FreshShape(slot, store_->dims_) : slot.value.shape();
}

absl::StatusOr<Tensor> State::Get(std::string_view input) const {
  return NoThrow([&]() -> absl::StatusOr<Tensor> {
    ASSIGN_OR_RETURN(const size_t index, store_->Find(input));
    const auto& slot = store_->slots_[index];
    if (!slot.is_fresh) return MoveAxis(slot.value, slot.outer, /*back=*/true);
    return Tensor::Zeros(slot.value.dtype(), store_->FreshShape(slot, store_->dims_));
  });
}

absl::Status State::Set(std::string_view input, const Tensor& value) {
  return NoThrow([&]() -> absl::Status {
    ASSIGN_OR_RETURN(const size_t index, store_->Find(input));
    auto& slot = store_->slots_[index];
    const TensorType declared = store_->inputs_[slot.link.input].type.value_or(TensorType());
    if (value.dtype() != declared.dtype || value.rank() != declared.rank()) {
      return Invalid("state '", input, "' is ", declared, ", but got ", value.type());
    }
    Tensor copy = slot.value;
    RETURN_IF_ERROR(copy.CopyFrom(value));
    slot.value = std::move(copy);
    slot.outer = 0;
    slot.is_fresh = false;
    return absl::OkStatus();
  });
}

void State::Reset() {
  for (auto& slot : store_->slots_) slot.is_fresh = true;
}

int64_t State::copied_bytes() const { return store_->copied_bytes_; }

}  // namespace thimble
