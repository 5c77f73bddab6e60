// The most that a size can be within some bounds. That need not be its value at the bounds: the
// padding of a sequence, for one, is largest for the shortest.
#pragma once

#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "ir/dim.h"

namespace thimble {

class LargestSizes {
 public:
  // Each symbol ranges from 0 to its bound. `bounds` must outlive it.
  explicit LargestSizes(const DimValues& bounds) : bounds_(&bounds) {}

  // At least 0 and every value of `size`, whose symbols must have bounds. It is exact unless the
  // search for the largest value is long.
  int64_t Of(const Dim& size);

 private:
  const DimValues* bounds_;
  absl::flat_hash_map<Dim, int64_t> known_;
};

}  // namespace thimble
