// Gives buffers offsets in one arena, so that no two that are live together overlap.
#pragma once

#include <cstdint>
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
  // One for each buffer. Each is a sum of sizes, so aligned sizes give aligned offsets.
  std::vector<int64_t> offsets;
  int64_t size = 0;
  // The most bytes that are live at once. No placement is smaller.
  int64_t lower_bound = 0;
};

// The smallest of a few best-fit placements. Deterministic, and about linear in the number of pairs
// of buffers that are live together. The sizes' sum must fit in int64_t.
Placement Place(std::span<const Lifetime> buffers);

}  // namespace thimble
