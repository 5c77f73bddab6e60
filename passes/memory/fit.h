// Fits a plan into a number of bytes by streaming, swapping, recomputing and leaner methods.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/plan.h"
#include "passes/memory/evict.h"
#include "passes/memory/forecast.h"
#include "passes/memory/timeline.h"

namespace thimble {

// The bytes here are those of a Footprint.

struct Minimum {
  int64_t bytes = 0;
  std::vector<Origin> set_by;  // Those of the step that needs the most.
};

// All that is decided of a plan within a budget.
struct Arrangement {
  Timeline timeline;
  Residency residency;
  std::vector<Slot> slots;  // For each object, each stay and each step's scratch.
  int64_t bytes = 0;
  double seconds = 0;  // As forecast.
};

// Deterministic.
class Fitter {
 public:
  // The error names a symbol that has no bound.
  static absl::StatusOr<Fitter> Create(SizedPlan sized, const Machine& machine);

  const Plan& plan() const { return sized_.plan; }
  // The least that Arrange accepts.
  const Minimum& minimum() const { return minimum_; }
  // What the largest step needs for its fastest method.
  int64_t fast_step_bytes() const { return fast_step_bytes_; }
  // The most bytes that have to lie in one block.
  int64_t largest_slot_bytes() const;
  // The forecast with no budget.
  double free_seconds() const { return timeline_.starts.back(); }

  // The one that fits `bytes` and is forecast to be fastest, of those that it tries. Below the
  // minimum, the error is ResourceExhausted.
  absl::StatusOr<Arrangement> Arrange(int64_t bytes) const;
  // Unless a step has a leaner method, it gives the same bits as plan(). It has a budget, whose
  // `bytes` and `threads` the caller sets.
  Plan Write(const Arrangement& arrangement) const;

 private:
  Fitter(SizedPlan sized, const Machine& machine);

  SizedPlan sized_;
  Machine machine_;
  Timeline timeline_;
  int64_t fast_step_bytes_;
  int64_t floor_;  // What the largest step needs for its leanest method.
  Arrangement leanest_;
  Minimum minimum_;
};

}  // namespace thimble
