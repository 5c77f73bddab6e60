// Lets the backward pass compute cheap forward values again, so that they need not be kept.
#pragma once

#include <cstdint>

#include "ir/graph.h"

namespace thimble {

// Below this, a further step costs more than the memory is worth.
inline constexpr int64_t kMinRecomputedBytes = int64_t{32} << 10;

// Where gradient nodes read a forward value that a few maps or a norm make from values that are
// kept anyway, they read a copy of those nodes in the gradient role. So of conv, batch norm and
// ReLU, only the conv's result stays live. The graph must be unfused.
void RecomputeCheapValues(Graph& graph, int64_t min_bytes = kMinRecomputedBytes);

}  // namespace thimble
