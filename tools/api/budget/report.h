// Describes what a planner would do.
#pragma once

#include "absl/status/statusor.h"
#include "thimble/memory.h"
#include "tools/api/budget/planner.h"

namespace thimble {

// For the planner's own budget, of which 0 bytes sets no limit.
absl::StatusOr<MemoryPlan> DescribeMemory(BudgetPlanner planner, int curve_points);

}  // namespace thimble
