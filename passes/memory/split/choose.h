// Decides which nodes to split, along which axis, and how finely.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/target.h"
#include "passes/memory/split/cuts.h"
#include "passes/memory/split/footprint.h"

namespace thimble::split {

struct Choice {
  Cut cut;
  // Whether the result never exists whole. Every reader is then split, and reads it along the cut.
  bool stays_apart = false;
  // The size of the parts of a result that is joined, and the most for one that its readers pull.
  // Both are multiples of the cut's step.
  int64_t chunk = 0;
  int64_t most = 0;
};

// One for each node, and nothing for a node that stays as it is.
using Choices = std::vector<std::optional<Choice>>;

// One cut for each node. Parts are made larger than `limit` asks where there would otherwise be
// more than about `max_parts` of them in all.
Choices Choose(const Footprint& footprint, const Target& target, int64_t limit, int64_t max_parts);

}  // namespace thimble::split
