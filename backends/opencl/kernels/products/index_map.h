// Nested loops as data, so that one program serves every rank, size and stride.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "ir/rounding.h"

namespace thimble::opencl::products {

// Kernels count in 32 bits, which is much the faster on a GPU. This leaves them room to round up.
inline constexpr int64_t kMaxExtent = (int64_t{1} << 31) - (1 << 16);
// OutOfRange if a kernel could not count to `elements`.
absl::Status CheckExtent(int64_t elements);

// Four numbers, whose meaning each kernel states.
using Place = std::array<int64_t, 4>;

// One loop, each turn of which adds `step` to the place.
struct Axis {
  int64_t size = 1;
  Place step = {};
};

// The same places from as few axes as possible.
std::vector<Axis> Merge(const std::vector<Axis>& axes);
int64_t Count(const std::vector<Axis>& axes);

// The struct of that name in vectors.cl. It takes an index to the place that the loops have reached
// at that turn, modulo 2^32.
class IndexMap {
 public:
  static constexpr size_t kMaxAxes = 4;

  // The innermost axis comes last.
  explicit IndexMap(const std::vector<Axis>& axes, const Place& origin = {});

 private:
  // Division by `size` is a multiplication and a shift, as GPUs have no instruction for it.
  struct Digit {
    uint32_t size = 1, multiplier = 1, shift = 0;
    std::array<uint32_t, 4> step = {};
  };

  std::array<Digit, kMaxAxes> digits_;
  std::array<uint32_t, 4> origin_;
};

}  // namespace thimble::opencl::products
