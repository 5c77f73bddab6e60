// Fits a plan into a number of bytes by streaming, swapping and recomputing.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/plan.h"
#include "passes/memory/forecast.h"
#include "passes/memory/timeline.h"

namespace thimble {

// The bytes here are those of a Footprint.

struct Minimum {
  int64_t bytes = 0;
  std::vector<Origin> set_by;  // Those of the step that needs the most.
};

// The least that FitPlan accepts. The error names a symbol that has no bound.
absl::StatusOr<Minimum> MinimumOf(const SizedPlan& sized);

// The plan that fits `bytes` and that `machine` forecasts to be fastest, of those that it tries. It
// gives the same bits as `sized`, and has a budget, whose `bytes` and `threads` the caller sets.
// Below the minimum, the error is ResourceExhausted. Deterministic.
absl::StatusOr<Plan> FitPlan(const SizedPlan& sized, int64_t bytes, const Machine& machine);

}  // namespace thimble
