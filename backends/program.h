// A plan together with its packed weights.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "backends/check_plan.h"
#include "backends/memory.h"
#include "ir/plan.h"

namespace thimble {

// Immutable once made, so any number of executors may share one across threads.
struct Program {
  Plan plan;
  // Plan::weight_bytes bytes, aligned to 64.
  std::shared_ptr<const std::byte> weights;
  // Charged for the weights, and for the arena of every executor.
  std::shared_ptr<MemoryAccount> account;
  // For a plan from a file, what CheckPlan gave. Empty for one straight from the compiler.
  std::vector<StepRule> rules;
};

}  // namespace thimble
