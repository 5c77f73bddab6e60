// Epilogue fusion.
#pragma once

#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "ir/target.h"

namespace thimble {

// Moves the maps after a matmul, conv, pool or norm into its epilogue, as far as the target accepts
// and nothing else needs a value in between.
absl::StatusOr<bool> FuseEpilogues(Graph& graph, const Target& target);

}  // namespace thimble
