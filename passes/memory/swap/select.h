// The ops that the names in SwapOptions stand for.
#pragma once

#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "passes/memory/swap/levels.h"
#include "passes/memory/swap/swap.h"

namespace thimble::swapping {

// The earliest forward ops of the starting ops and scope, or else DefaultSeeds().
absl::StatusOr<OpSet> SelectSeeds(const Graph& graph, const SwapOptions& options);

// The ops that are included and not excluded.
absl::StatusOr<OpSet> SelectProducers(const Graph& graph, const SwapOptions& options);

}  // namespace thimble::swapping
