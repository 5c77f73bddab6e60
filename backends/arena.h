// The working memory of one executor: slots that share a device's blocks by lifetime.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "backends/device.h"
#include "ir/placement/placement.h"
#include "ir/plan.h"

namespace thimble {

class Arena {
 public:
  // There is a slot for each of `lifetimes`, whose sizes are 0. With a budget it takes the
  // placement of that, and never grows past it. `device` and `budget` must outlive the arena.
  Arena(const Device& device, std::shared_ptr<MemoryAccount> account,
        std::vector<Lifetime> lifetimes, const std::optional<Budget>& budget);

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
  absl::Status AllocateBudget();
  absl::Status Allocate(const std::vector<Lifetime>& slots);

  const Device* device_;
  const Budget* budget_;
  std::shared_ptr<MemoryAccount> account_;
  std::vector<Lifetime> slots_;
  std::vector<Address> addresses_;
  std::shared_ptr<std::vector<Block>> blocks_;  // Null until a placement has its memory.
  int64_t bytes_ = 0;
};

}  // namespace thimble
