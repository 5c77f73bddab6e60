// Seeded random graphs for differential tests.
#pragma once

#include <cstdint>

#include "ir/graph.h"

namespace thimble {

// A small valid graph, always the same for a seed. Over many seeds it uses every op, with
// odd, empty and symbolic sizes, and the patterns that passes look for as well as near misses.
//
// It runs without error on RandomInputs, with any symbol at 1 or more, and is well conditioned for
// symbols up to 8: an f32 execution in any order is AllClose to the evaluator's at 1e-4.
Graph RandomGraph(uint64_t seed);

}  // namespace thimble
