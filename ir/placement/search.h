// An exact search for offsets, for when best fit misses a capacity.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "ir/placement/placement.h"

namespace thimble {

struct SearchResult {
  enum class Outcome : uint8_t { kFound, kImpossible, kGaveUp };

  Outcome outcome = Outcome::kGaveUp;
  std::vector<int64_t> offsets;  // If found, one for each buffer. Each is a sum of sizes.
};

// Is told the work done so far, of which a core does about 10^9 units a second, and says whether to
// go on. One that looks only at the work makes the search deterministic.
using KeepSearching = std::function<bool(int64_t work)>;

// Places `buffers` in `capacity` bytes: by best fit, and if that misses by a complete search. The
// sizes' sum must fit in int64_t.
SearchResult PlaceWithin(std::span<const Lifetime> buffers, int64_t capacity,
                         const KeepSearching& keep_searching);

}  // namespace thimble
