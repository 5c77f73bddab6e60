// From an optimised graph to a plan.
#pragma once

#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "ir/plan.h"
#include "ir/target.h"

namespace thimble {

// Makes a step for each node that computes, in the graph's order. Reshapes, transposes, slices,
// broadcasts and unfolds become views, and are copied only for a kernel that cannot read through
// their strides. Constant values become the plan's weights. A result takes the buffer of an operand
// that dies at its step, where the kernel allows it. State is written over its old value, directly
// if every other reader of that comes earlier. A concat that is `eager` copies each part as soon as
// it exists, so that the part can die.
//
// The target must claim every composite that is not constant, and compute in every type.
absl::StatusOr<Plan> Lower(const Graph& graph, const Target& target);

}  // namespace thimble
