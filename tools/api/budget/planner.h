// From an optimised graph to the fastest plan within a budget.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "backends/device.h"
#include "ir/graph.h"
#include "passes/memory/fit.h"
#include "thimble/compiler.h"

namespace thimble {

struct Estimate {
  int64_t bytes = 0;  // With the overhead.
  double seconds = 0;
};

struct FittedPlan {
  Plan plan;
  int64_t overhead = 0;
  int64_t recomputed_steps = 0;
  double seconds = 0;  // As forecast.
};

// The inputs that are another plan's state, by name: whether each lies in the slower tier. They
// take none of the budget.
using LentInputs = std::map<std::string, bool>;

// Tries ever finer splits of the largest steps. Which it tries does not depend on the budget, so
// the least that any of them needs is a budget that works.
class BudgetPlanner {
 public:
  // The device must outlive it. It takes all of `budget` but the bytes.
  static absl::StatusOr<BudgetPlanner> Create(Graph graph, const Device& device, DimValues bounds,
                                              const MemoryBudget& budget, LentInputs lent = {});

  const Machine& machine() const { return machine_; }
  const MemoryBudget& budget() const { return budget_; }

  // Has the arena take at least this much, for other work between two runs.
  void ReserveArena(int64_t bytes) { least_arena_ = bytes; }

  // Keeps each split for later calls, which takes more memory than a budget allows for planning.
  void KeepSplits() { kept_.resize(limits_.size()); }

  absl::StatusOr<Minimum> Least();
  absl::StatusOr<FittedPlan> Fit(int64_t bytes);
  // What that would give, without the plan.
  absl::StatusOr<Estimate> EstimateFor(int64_t bytes);

 private:
  // The graph under one of the limits.
  struct Rung {
    Fitter fitter;
    int64_t compile_bytes = 0;
    int64_t overhead = 0;
    Minimum minimum;  // For the whole budget.
  };
  struct Choice {
    std::shared_ptr<const Rung> rung;
    Arrangement arrangement;
  };

  BudgetPlanner(Graph graph, const Device& device, DimValues bounds, const MemoryBudget& budget,
                LentInputs lent);

  // These give null if it would take more than `bytes` just to make.
  absl::StatusOr<std::shared_ptr<const Rung>> Make(int64_t limit, int64_t bytes) const;
  absl::StatusOr<std::shared_ptr<const Rung>> RungAt(size_t index, int64_t bytes);
  absl::StatusOr<SizedPlan> Size(Plan plan) const;
  absl::StatusOr<Choice> Choose(int64_t bytes);
  int64_t CompileBytes(const Graph& graph) const;

  Graph graph_;
  const Device* device_;
  DimValues bounds_;
  MemoryBudget budget_;
  LentInputs lent_;
  bool on_cpu_;
  Machine machine_;
  Ints limits_;  // On the bytes of a step. The first splits nothing.
  std::vector<std::shared_ptr<const Rung>> kept_;
  int64_t held_bytes_ = 0;
  int64_t least_arena_ = 0;
};

// For an optimised graph, after the swaps that `options` ask for.
absl::StatusOr<BudgetPlanner> PlannerFor(Graph graph, const Device& device,
                                         const CompileOptions& options, LentInputs lent = {});

}  // namespace thimble
