// Whole numbers of units. `count` is never negative, and `unit` is positive.
#pragma once

#include <cstdint>

namespace thimble {

constexpr int64_t DivideUp(int64_t count, int64_t unit) {
  return count / unit + (count % unit > 0 ? 1 : 0);
}

constexpr int64_t RoundUp(int64_t count, int64_t unit) { return DivideUp(count, unit) * unit; }

}  // namespace thimble
