// From an optimised graph to the fastest plan within a budget.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "backends/device.h"
#include "ir/graph.h"
#include "passes/memory/fit.h"
#include "thimble/runtime.h"

namespace thimble {

struct FittedPlan {
  Plan plan;
  int64_t overhead = 0;
  int64_t recomputed_steps = 0;
  double seconds = 0;  // As forecast.
};

// Tries ever finer splits of the largest steps. Which it tries does not depend on the budget, so
// the least that any of them needs is a budget that works.
class BudgetPlanner {
 public:
  // The device must outlive it. It takes all of `budget` but the bytes.
  static absl::StatusOr<BudgetPlanner> Create(Graph graph, const Device& device, DimValues bounds,
                                              const MemoryBudget& budget);

  const Machine& machine() const { return machine_; }
  const MemoryBudget& budget() const { return budget_; }

  absl::StatusOr<Minimum> Least() const;
  absl::StatusOr<FittedPlan> Fit(int64_t bytes) const;

 private:
  struct Rung {
    SizedPlan sized;
    int64_t overhead = 0;
    int64_t least_footprint = 0;
    Minimum minimum;  // For the whole budget.
  };

  BudgetPlanner(Graph graph, const Device& device, DimValues bounds, const MemoryBudget& budget);

  // Nothing if it would take more than `bytes` just to make.
  absl::StatusOr<std::optional<Rung>> Make(int64_t limit, int64_t bytes) const;
  int64_t CompileBytes(const Graph& graph) const;

  Graph graph_;
  const Device* device_;
  DimValues bounds_;
  MemoryBudget budget_;
  bool on_cpu_;
  Machine machine_;
  Ints limits_;  // On the bytes of a step. The first splits nothing.
  int64_t held_bytes_ = 0;
};

}  // namespace thimble
