// What counts against a budget besides a plan's footprint. It follows from the plan and the program
// alone, so that a minimum which one command names holds for another.
#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "ir/plan.h"
#include "thimble/runtime.h"

namespace thimble {

bool IsForCpu(const Plan& plan);

absl::Status CheckBudgetFields(const MemoryBudget& budget);

// What a process on the CPU holds whatever the plan: its code, and the caller's inputs and outputs.
// Nothing unless the budget is for the whole process.
int64_t ProcessBytes(const Plan& plan, const MemoryBudget& budget);

// That, and while the plan runs its tables, stacks and copies of inputs.
int64_t RunOverhead(const Plan& plan, const MemoryBudget& budget);

// Gives the pages that the heap has free back to the system.
void ReturnFreeHeap();

}  // namespace thimble
