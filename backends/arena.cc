#include "backends/arena.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <map>
#include <tuple>
#include <utility>

#include "ir/rounding.h"
#include "ir/status.h"

namespace thimble {
namespace {

// Keeps the sum of all slots' sizes far from overflow.
constexpr int64_t kMaxTotalBytes = int64_t{1} << 60;

struct BlockLayout {
  std::vector<Slot> blocks;  // As parts of the whole arena. There is at least one.
  std::vector<int> homes;    // The block of each slot.

  int64_t bytes() const {
    int64_t total = 0;
    for (const Slot& block : blocks) total += block.bytes;
    return total;
  }
};

// Cuts the arena where no slot lies across, into as few blocks of at most `most` bytes as will do.
// One that is larger all the same is for the device to refuse.
BlockLayout CutIntoBlocks(const std::vector<Slot>& slots, int64_t most) {
  std::vector<int> order;
  for (int i = 0; i < std::ssize(slots); ++i) {
    if (slots[i].bytes > 0) order.push_back(i);
  }
  std::ranges::sort(order, {}, [&](int i) { return slots[i].offset; });
  BlockLayout layout = {{{order.empty() ? 0 : slots[order[0]].offset, 0}},
                        std::vector<int>(slots.size())};
  for (size_t first = 0, next = 0; first < order.size(); first = next) {
    const int64_t begin = slots[order[first]].offset;
    int64_t end = begin + 1;
    for (; next < order.size() && slots[order[next]].offset < end; ++next) {
      end = std::max(end, slots[order[next]].offset + slots[order[next]].bytes);
    }
    if (first > 0 && end - layout.blocks.back().offset > most) layout.blocks.push_back({begin});
    layout.blocks.back().bytes = end - layout.blocks.back().offset;
    for (size_t i = first; i < next; ++i) {
      layout.homes[order[i]] = static_cast<int>(layout.blocks.size()) - 1;
    }
  }
  return layout;
}

int64_t LargestBlock(const MemoryTraits& memory) {
  return memory.block_per_tensor ? 0 : memory.max_block_bytes;
}

}  // namespace

std::vector<Lifetime> SlotsOf(const Plan& plan) {
  std::vector<Lifetime> slots;
  slots.reserve(plan.buffers.size() + plan.steps.size());
  for (const Buffer& buffer : plan.buffers) {
    slots.push_back({buffer.first_step, buffer.last_step + 1});
  }
  for (int64_t i = 0; i < std::ssize(plan.steps); ++i) slots.push_back({i, i + 1});
  return slots;
}

absl::StatusOr<Budget> PlaceSlots(std::vector<Lifetime> slots, const MemoryTraits& memory) {
  const int64_t alignment = memory.block_per_tensor ? 1 : memory.alignment;
  int64_t total = 0;
  Ints apart;
  for (Lifetime& slot : slots) {
    if (slot.size > kMaxTotalBytes - total) {
      return absl::ResourceExhaustedError("the model's tensors are too large");
    }
    slot.size = RoundUp(slot.size, alignment);
    apart.push_back(std::exchange(total, total + slot.size));
  }
  const Placement placement =
      memory.block_per_tensor
          ? Placement{{apart.begin(), apart.end()}, total}
          : Place(slots, std::max(memory.max_block_bytes / alignment, int64_t{1}) * alignment);
  Budget budget = {.arena_bytes = placement.size};
  for (size_t i = 0; i < slots.size(); ++i) {
    budget.slots.push_back({slots[i].size == 0 ? 0 : placement.offsets[i], slots[i].size});
  }
  return budget;
}

Arena::Arena(const Device& device, std::shared_ptr<MemoryAccount> account,
             std::vector<Lifetime> lifetimes, const std::optional<Budget>& budget)
    : device_(&device),
      budget_(budget ? &*budget : nullptr),
      account_(std::move(account)),
      slots_(std::move(lifetimes)),
      addresses_(slots_.size()) {}

int64_t Arena::limit(size_t slot) const {
  return budget_ != nullptr ? budget_->slots[slot].bytes : std::numeric_limits<int64_t>::max();
}

absl::Status Arena::Reserve(const Ints& sizes) {
  if (blocks_ != nullptr &&
      std::ranges::equal(sizes, slots_, std::less_equal<>(), {}, &Lifetime::size)) {
    return absl::OkStatus();
  }
  if (FitsBudget(sizes)) return Allocate(budget_->slots);
  std::vector<Lifetime> slots = slots_;
  for (size_t i = 0; i < sizes.size(); ++i) {
    // Under a budget, room that other sizes once needed may be all that these have.
    slots[i].size = budget_ != nullptr ? sizes[i] : std::max(sizes[i], slots[i].size);
  }
  ASSIGN_OR_RETURN(const Budget placed, PlaceSlots(std::move(slots), device_->memory()));
  return Allocate(placed.slots);
}

bool Arena::FitsBudget(const Ints& sizes) const {
  if (budget_ == nullptr ||
      !std::ranges::equal(sizes, budget_->slots, std::less_equal<>(), {}, &Slot::bytes)) {
    return false;
  }
  const int64_t most = device_->memory().max_block_bytes;
  return std::ranges::max(CutIntoBlocks(budget_->slots, most).blocks, {}, &Slot::bytes).bytes <=
         most;
}

absl::Status Arena::Allocate(const std::vector<Slot>& slots) {
  const BlockLayout layout = CutIntoBlocks(slots, LargestBlock(device_->memory()));
  if (budget_ != nullptr && layout.bytes() > budget_->arena_bytes) {
    return absl::ResourceExhaustedError(
        absl::StrCat("this device needs ", layout.bytes(),
                     " bytes of working memory, but the memory budget has ", budget_->arena_bytes,
                     " for it; compile on this device"));
  }
  // The old blocks go first, so that both sets never count at once.
  blocks_.reset();
  bytes_ = 0;
  auto blocks = std::make_shared<std::vector<Block>>();
  for (const Slot& block : layout.blocks) {
    ASSIGN_OR_RETURN(blocks->emplace_back(), Block::Allocate(*device_, block.bytes, account_));
  }
  for (size_t i = 0; i < slots.size(); ++i) {
    const int home = layout.homes[i];
    const int64_t offset = slots[i].bytes == 0 ? 0 : slots[i].offset - layout.blocks[home].offset;
    addresses_[i] = (*blocks)[home].start + offset;
    slots_[i].size = slots[i].bytes;
  }
  ASSIGN_OR_RETURN(is_in_parts_, CutIntoParts(slots, layout.homes, *blocks));
  blocks_ = std::move(blocks);
  bytes_ = layout.bytes();
  return absl::OkStatus();
}

// It is all slots or none, since no command may name a block while a channel uses a part of it.
absl::StatusOr<bool> Arena::CutIntoParts(const std::vector<Slot>& slots,
                                         const std::vector<int>& homes,
                                         std::vector<Block>& blocks) {
  const auto is_aligned = [alignment = device_->memory().alignment](const Address& address) {
    return address.offset % alignment == 0;
  };
  if (!prefers_parts_ || !std::ranges::all_of(addresses_, is_aligned)) return false;
  std::vector<Address> addresses(slots.size());
  std::map<std::tuple<int, int64_t, int64_t>, Address> made;
  for (size_t i = 0; i < slots.size(); ++i) {
    if (slots[i].bytes == 0) continue;
    const int64_t offset = addresses_[i].offset;
    const auto [entry, is_new] = made.try_emplace({homes[i], offset, slots[i].bytes});
    if (is_new) {
      ASSIGN_OR_RETURN(auto part, device_->Part(blocks[homes[i]].storage, offset, slots[i].bytes));
      if (part == nullptr) return false;
      ASSIGN_OR_RETURN(blocks.emplace_back(), Block::Of(*device_, std::move(part)));
      entry->second = blocks.back().start;
    }
    addresses[i] = entry->second;
  }
  addresses_ = std::move(addresses);
  return true;
}

bool Arena::Contains(const std::byte* host) const {
  return blocks_ != nullptr && std::ranges::any_of(*blocks_, [&](const Block& block) {
           return block.start.host != nullptr && !std::less<>()(host, block.start.host) &&
                  std::less<>()(host, block.start.host + block.storage->size());
         });
}

}  // namespace thimble
