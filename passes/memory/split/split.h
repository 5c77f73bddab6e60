// Splits ops whose operands are too large to be in memory together.
#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "ir/target.h"

namespace thimble {

// The bytes of the largest step of `graph` with its symbols at `bounds`, which must name them all:
// those of its result and of the whole tensors behind its operands. A weight that is only gathered
// from by rows does not count, and neither do the graph's inputs and outputs.
int64_t LargestStepBytes(const Graph& graph, const DimValues& bounds);

// Takes a graph that is ready for Lower(), and leaves it so. Each step of more than `limit` bytes
// becomes several that are smaller, as far as its op allows. The parts of a result stay apart if
// all of their readers can do with parts, and are ordered so that few are live at once; the order
// should not be changed afterwards. Nothing is computed twice. A sum that is split rounds
// differently, and a value that stays in parts loses its names. Returns whether anything changed.
absl::StatusOr<bool> SplitLargeSteps(Graph& graph, const Target& target, const DimValues& bounds,
                                     int64_t limit);

}  // namespace thimble
