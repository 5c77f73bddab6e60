// The memory that a plan with a budget takes.
#pragma once

#include <cstdint>

#include "ir/plan.h"
#include "ir/rounding.h"

namespace thimble {

// What blocks of memory are rounded up to.
inline constexpr int64_t kPageBytes = 4096;
// What slots in a block are rounded up to.
inline constexpr int64_t kSlotAlignment = 64;

// With every symbol at its bound, which each must have.
int64_t BufferBytes(const Plan& plan, int buffer);
// The error names a symbol that has no bound.
absl::Status CheckBounded(const Signature& signature, const DimValues& bounds);

// Slow buffers take none of it, and inputs other than state are the caller's.
struct Footprint {
  int64_t arena = 0;
  int64_t weights = 0;
  int64_t state = 0;

  int64_t total() const { return arena + weights + state; }
};

Footprint FootprintOf(const Plan& plan);

}  // namespace thimble
