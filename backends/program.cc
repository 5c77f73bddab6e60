#include "backends/program.h"

#include <algorithm>
#include <utility>

#include "ir/footprint.h"
#include "ir/status.h"

namespace thimble {
namespace {

// Gives the packed bytes of a weight, as a tensor of u8.
using WeightSource = absl::FunctionRef<absl::StatusOr<Tensor>(const PlanWeight&)>;

// Those that are not slow. The others are taken to lie as in the plan, from `slow` on.
absl::StatusOr<std::shared_ptr<const PlacedWeights>> Upload(const Program& program,
                                                            const Device& device,
                                                            WeightSource source,
                                                            Address slow = {}) {
  const MemoryTraits memory = device.memory();
  const Plan& plan = program.plan;
  // A budget was planned before the device was known.
  const int64_t alignment = plan.budget ? kSlotAlignment : memory.alignment;
  auto placed = std::make_shared<PlacedWeights>();
  std::vector<const PlanWeight*> weights;
  for (const PlanWeight& weight : plan.weights) placed->addresses.push_back(slow + weight.offset);
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.kind == Buffer::Kind::kWeight && !buffer.is_slow) {
      weights.push_back(&plan.weights[buffer.index]);
    }
  }
  for (size_t first = 0; first < weights.size();) {
    Ints offsets = {0};
    int64_t bytes = weights[first]->bytes;
    while (!memory.block_per_tensor && first + offsets.size() < weights.size()) {
      const int64_t offset = RoundUp(bytes, alignment);
      const int64_t end = offset + weights[first + offsets.size()]->bytes;
      if (end > memory.max_block_bytes) break;
      offsets.push_back(offset);
      bytes = end;
    }
    ASSIGN_OR_RETURN(Block block, WithContext(Block::Allocate(device, bytes, program.account),
                                              "no room for the weights"));
    const Tensor whole = Tensor::In(DType::kU8, {bytes}, block.storage);
    for (const int64_t offset : offsets) {
      const PlanWeight& weight = *weights[first++];
      ASSIGN_OR_RETURN(const Tensor packed, source(weight));
      ASSIGN_OR_RETURN(Tensor place, whole.Region({offset}, {offset + weight.bytes}));
      RETURN_IF_ERROR(packed.CopyTo(place));
      placed->addresses[&weight - plan.weights.data()] = block.start + offset;
    }
    placed->blocks.push_back(std::move(block));
  }
  return placed;
}

}  // namespace

absl::Status Program::CheckTarget(const Device& device) const {
  const std::string_view target = device.target().name();
  if (plan.target == target) return absl::OkStatus();
  return Invalid("a plan for ", plan.target, " cannot run on ", target, "; choose the device '",
                 plan.target, "', or compile for the target '", target, "'");
}

absl::StatusOr<std::shared_ptr<const PlacedWeights>> Program::WeightsOn(
    const Device& device) const {
  const MemoryTraits memory = device.memory();
  const std::scoped_lock lock(uploads->mutex);
  if (const auto found = uploads->by_space.find(memory.space); found != uploads->by_space.end()) {
    return found->second;
  }
  if (weights_file != nullptr) {
    const Tensor file = Tensor::In(DType::kU8, {plan.weight_bytes}, weights_file);
    const auto source = [&](const PlanWeight& weight) {
      return file.Region({weight.offset}, {weight.offset + weight.bytes});
    };
    ASSIGN_OR_RETURN(auto placed, Upload(*this, device, source, {nullptr, weights_file.get()}));
    return uploads->by_space[memory.space] = std::move(placed);
  }
  if (weights == nullptr && plan.weight_bytes > 0) {
    return Invalid("the executable's weights lie in another context");
  }
  // No step writes to a weight.
  auto* const start = const_cast<std::byte*>(weights.get());
  if (memory.is_host()) {
    auto placed = std::make_shared<PlacedWeights>();
    for (const PlanWeight& weight : plan.weights)
      placed->addresses.push_back({start + weight.offset});
    return placed;
  }
  const auto source = [&](const PlanWeight& weight) {
    return Tensor::Borrow(DType::kU8, {weight.bytes}, start + weight.offset);
  };
  ASSIGN_OR_RETURN(auto placed, Upload(*this, device, source, {start}));
  return uploads->by_space[memory.space] = std::move(placed);
}

absl::StatusOr<std::shared_ptr<const void>> Program::TakeTurn() const {
  if (!plan.budget) return nullptr;
  const std::scoped_lock lock(uploads->mutex);
  if (!uploads->turn.expired()) {
    return absl::ResourceExhaustedError(
        "the memory budget has room for one runner, and the executable has one already");
  }
  std::shared_ptr<const void> turn = std::make_shared<int>();
  uploads->turn = turn;
  return turn;
}

absl::Status Program::PackOnto(
    const Device& device, absl::FunctionRef<absl::Status(const PlanWeight&, std::byte*)> pack) {
  const auto source = [&](const PlanWeight& weight) -> absl::StatusOr<Tensor> {
    ASSIGN_OR_RETURN(auto block, HostBlock::Allocate(weight.bytes, nullptr));
    RETURN_IF_ERROR(pack(weight, block->data()));
    return Tensor::In(DType::kU8, {weight.bytes}, std::move(block));
  };
  ASSIGN_OR_RETURN(auto placed, Upload(*this, device, source));
  uploads->by_space[device.memory().space] = std::move(placed);
  return absl::OkStatus();
}

}  // namespace thimble
