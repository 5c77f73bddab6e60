// Random graphs of branches, loops and sizes from data.
#pragma once

#include <cstdint>
#include <vector>

#include "ir/graph.h"
#include "ir/tensor.h"

namespace thimble {

// It computes only small whole numbers, so that every device takes the same branches and gives the
// same bits.
Graph RandomControlGraph(uint64_t seed);
std::vector<Tensor> RandomControlInputs(uint64_t seed);

}  // namespace thimble
