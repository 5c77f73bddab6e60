// The working memory of one executor: slots that share a device's blocks by lifetime.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "backends/device.h"
#include "ir/footprint.h"
#include "ir/placement/placement.h"
#include "ir/plan.h"

namespace thimble {

class Arena {
 public:
  // There is a slot for each of `lifetimes`, whose sizes are 0. With a budget it takes the
  // placement of that, and never grows past it. `device` and `budget` must outlive the arena.
  Arena(const Device& device, std::shared_ptr<MemoryAccount> account,
        std::vector<Lifetime> lifetimes, const std::optional<Budget>& budget);

  // From the next placement on, each slot is a Device::Part if the device allows that.
  void PreferParts() { prefers_parts_ = true; }
  bool is_in_parts() const { return is_in_parts_; }

  // The most that a slot can have without a new placement under a budget. No limit without one.
  int64_t limit(size_t slot) const;

  // Gives each slot at least its size. The placement is kept while everything fits it, and a slot
  // never shrinks, so that sizes which take turns settle on one placement.
  absl::Status Reserve(const Ints& sizes);

  // Gives the blocks back until the next Reserve.
  void Release() { blocks_.reset(); }

  Address address(size_t slot) const { return addresses_[slot]; }
  // Keeps the present blocks alive.
  std::shared_ptr<const void> owner() const { return blocks_; }
  int64_t bytes() const { return bytes_; }
  bool Contains(const std::byte* host) const;

 private:
  bool FitsBudget(const Ints& sizes) const;
  absl::Status Allocate(const std::vector<Slot>& slots);
  absl::StatusOr<bool> CutIntoParts(const std::vector<Slot>& slots, const std::vector<int>& homes,
                                    std::vector<Block>& blocks);

  const Device* device_;
  const Budget* budget_;
  std::shared_ptr<MemoryAccount> account_;
  std::vector<Lifetime> slots_;
  std::vector<Address> addresses_;
  std::shared_ptr<std::vector<Block>> blocks_;  // Null until a placement has its memory.
  int64_t bytes_ = 0;
  bool prefers_parts_ = false;
  bool is_in_parts_ = false;
};

// What a budget's slots are aligned to, before the device is known. OpenCL drivers want a part of a
// buffer to start at a multiple of up to 512 bytes.
inline int64_t SlotAlignment(bool on_host) { return on_host ? kSlotAlignment : 512; }

// Whether a buffer has a slot that is not empty.
inline bool InArena(const Buffer& buffer) {
  return !buffer.is_slow &&
         (buffer.kind == Buffer::Kind::kTemporary || buffer.kind == Buffer::Kind::kOutput);
}

// One for each buffer of the plan and then for each step's scratch, of size 0.
std::vector<Lifetime> SlotsOf(const Plan& plan);

// Places slots that are as large as these, for `memory`. It sets neither bytes nor threads.
absl::StatusOr<Budget> PlaceSlots(std::vector<Lifetime> slots, const MemoryTraits& memory);

}  // namespace thimble
