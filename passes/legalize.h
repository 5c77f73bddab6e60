// Legalisation.
#pragma once

#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "ir/target.h"

namespace thimble {

// Leaves only work that the target can do: arithmetic on 16-bit floats that it lacks is done in f32
// between casts, and composites that it does not claim are decomposed. Any other type that it lacks
// is an error. Constants are left alone, as the evaluator computes them.
absl::StatusOr<bool> Legalize(Graph& graph, const Target& target);

}  // namespace thimble
