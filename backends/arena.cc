#include "backends/arena.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "ir/rounding.h"
#include "ir/status.h"

namespace thimble {
namespace {

// Keeps the sum of all slots' sizes far from overflow.
constexpr int64_t kMaxTotalBytes = int64_t{1} << 60;

struct BlockLayout {
  std::vector<std::pair<size_t, int64_t>> offsets;  // By slot.
  int64_t bytes = 0;
};

// Fills one block after another: each takes the slots that end within the limit when all that are
// left are placed together. One of those lies at offset 0, so there is always progress.
std::vector<BlockLayout> Split(const std::vector<Lifetime>& slots, const MemoryTraits& memory) {
  std::vector<BlockLayout> blocks;
  std::vector<size_t> left;
  for (size_t i = 0; i < slots.size(); ++i) {
    if (!memory.block_per_tensor) {
      left.push_back(i);
    } else if (slots[i].size > 0) {
      blocks.push_back({{{i, 0}}, slots[i].size});
    }
  }
  while (!left.empty()) {
    std::vector<Lifetime> lifetimes;
    lifetimes.reserve(left.size());
    for (const size_t slot : left) lifetimes.push_back(slots[slot]);
    const Placement placement = Place(lifetimes);
    BlockLayout& block = blocks.emplace_back();
    std::vector<size_t> rest;
    for (size_t i = 0; i < left.size(); ++i) {
      const int64_t offset = lifetimes[i].size == 0 ? 0 : placement.offsets[i];
      const int64_t end = offset + lifetimes[i].size;
      // A slot that no block can hold gets its own, for the device to refuse.
      if (end > memory.max_block_bytes && offset > 0) {
        rest.push_back(left[i]);
        continue;
      }
      block.offsets.emplace_back(left[i], offset);
      block.bytes = std::max(block.bytes, end);
    }
    left = std::move(rest);
  }
  return blocks;
}

}  // namespace

Arena::Arena(const Device& device, std::shared_ptr<MemoryAccount> account,
             std::vector<Lifetime> lifetimes, const std::optional<Budget>& budget)
    : device_(&device),
      budget_(budget ? &*budget : nullptr),
      account_(std::move(account)),
      slots_(std::move(lifetimes)),
      addresses_(slots_.size()) {}

absl::Status Arena::Reserve(const Ints& sizes) {
  if (blocks_ != nullptr &&
      std::ranges::equal(sizes, slots_, std::less_equal<>(), {}, &Lifetime::size)) {
    return absl::OkStatus();
  }
  if (FitsBudget(sizes)) return AllocateBudget();
  const MemoryTraits memory = device_->memory();
  const int64_t alignment = memory.block_per_tensor ? 1 : memory.alignment;
  std::vector<Lifetime> slots = slots_;
  int64_t total = 0;
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] > kMaxTotalBytes - total) {
      return absl::ResourceExhaustedError("the model's tensors are too large");
    }
    // Under a budget, room that other sizes once needed may be all that these have.
    const int64_t size = budget_ != nullptr ? sizes[i] : std::max(sizes[i], slots[i].size);
    slots[i].size = RoundUp(size, alignment);
    total += slots[i].size;
  }
  RETURN_IF_ERROR(Allocate(slots));
  slots_ = std::move(slots);
  return absl::OkStatus();
}

bool Arena::FitsBudget(const Ints& sizes) const {
  return budget_ != nullptr && budget_->arena_bytes <= device_->memory().max_block_bytes &&
         std::ranges::equal(sizes, budget_->slots, std::less_equal<>(), {}, &Slot::bytes);
}

absl::Status Arena::AllocateBudget() {
  blocks_.reset();
  ASSIGN_OR_RETURN(const Block block, Block::Allocate(*device_, budget_->arena_bytes, account_));
  for (size_t i = 0; i < slots_.size(); ++i) {
    slots_[i].size = budget_->slots[i].bytes;
    addresses_[i] = block.start + budget_->slots[i].offset;
  }
  blocks_ = std::make_shared<std::vector<Block>>(1, block);
  bytes_ = budget_->arena_bytes;
  return absl::OkStatus();
}

absl::Status Arena::Allocate(const std::vector<Lifetime>& slots) {
  const std::vector<BlockLayout> layouts = Split(slots, device_->memory());
  int64_t bytes = 0;
  for (const BlockLayout& layout : layouts) bytes += layout.bytes;
  if (budget_ != nullptr && bytes > budget_->arena_bytes) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "this device needs ", bytes, " bytes of working memory, but the memory budget has ",
        budget_->arena_bytes, " for it; compile on this device, with fixed sizes"));
  }
  // The old blocks go first, so that both sets never count at once.
  blocks_.reset();
  bytes_ = 0;
  auto blocks = std::make_shared<std::vector<Block>>();
  for (const BlockLayout& layout : layouts) {
    ASSIGN_OR_RETURN(Block block, Block::Allocate(*device_, layout.bytes, account_));
    for (const auto& [slot, offset] : layout.offsets) addresses_[slot] = block.start + offset;
    blocks->push_back(std::move(block));
  }
  blocks_ = std::move(blocks);
  bytes_ = bytes;
  return absl::OkStatus();
}

bool Arena::Contains(const std::byte* host) const {
  return blocks_ != nullptr && std::ranges::any_of(*blocks_, [&](const Block& block) {
           return block.start.host != nullptr && !std::less<>()(host, block.start.host) &&
                  std::less<>()(host, block.start.host + block.storage->size());
         });
}

}  // namespace thimble
