// Gives buffers offsets in one arena, so that no two that are live together overlap.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

namespace thimble {

// A buffer of `size` bytes that is live from time `begin` until just before `end`.
struct Lifetime {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t size = 0;
};

struct Placement {
  // One for each buffer. Each is a sum of sizes and blocks, so if those are aligned, it is too.
  std::vector<int64_t> offsets;
  int64_t size = 0;
  // The most bytes that are live at once. No placement is smaller.
  int64_t lower_bound = 0;
};

inline constexpr int64_t kOneBlock = std::numeric_limits<int64_t>::max();

// The smallest of a few best-fit placements. Deterministic, and about linear in the number of pairs
// of buffers that are live together. Twice the sizes' sum must fit in int64_t.
//
// No buffer crosses a multiple of `block_bytes` unless it is larger than that.
Placement Place(std::span<const Lifetime> buffers, int64_t block_bytes = kOneBlock);

}  // namespace thimble
