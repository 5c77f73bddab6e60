#pragma once

#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "ir/target.h"

namespace thimble {

// Keeps weights of 16 bits or fewer in their own type, unless they have at most kMaxSmallElements.
// A product reads them as they are if the target can, a gather widens only the rows that it takes,
// and for any other reader they are widened at each run. It takes a legal graph of single ops.
absl::StatusOr<bool> KeepWeightsNarrow(Graph& graph, const Target& target);

}  // namespace thimble
