// Moves a ReLU behind the max pool that follows it.
#pragma once

#include "absl/status/statusor.h"
#include "ir/graph.h"

namespace thimble {

// In training the ReLU's gradient would be a sweep of its own over the large map. Behind the pool
// it is an epilogue on the small one. The graph must be unfused.
absl::StatusOr<bool> PoolBeforeRelu(Graph& graph);

}  // namespace thimble
