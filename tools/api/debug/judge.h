// Decides whether a result follows from its inputs, up to rounding.
#pragma once

#include "absl/status/statusor.h"
#include "thimble/debug.h"
#include "tools/api/debug/segment.h"

namespace thimble {

// Measures `actual` against the evaluator's answer to `problem`.
//
// No fixed tolerance suits a sum that cancels, or a value that lands beside a threshold or half way
// between two integers. So unless `tolerance` says something, elements that miss the usual one get
// a second look: the evaluator runs again with a little noise wherever an op rounds, and an element
// agrees if the noise moves it about as far.
absl::StatusOr<Difference> Judge(const Problem& problem, const Tensor& actual,
                                 const Tolerance& tolerance);

}  // namespace thimble
