// Times the transfers of a residency, and writes them into a plan.
#pragma once

#include <cstdint>
#include <vector>

#include "passes/memory/evict.h"
#include "passes/memory/timeline.h"

namespace thimble {

// Starts loads early and waits for stores late, so that both run beside other steps, as far as the
// load stays within `capacity`.
void OverlapTransfers(const Timeline& timeline, const Machine& machine, int64_t capacity,
                      Residency& residency);

// How long a run takes.
double ForecastSeconds(const Timeline& timeline, const Machine& machine,
                       const Residency& residency);

// The plan in which each stay has a buffer of its own, with transfers and waits around it. A buffer
// that leaves keeps its place in the table, and becomes the slow one. `slots` has one for each
// object, each stay and each step's scratch, and the plan's budget takes them.
Plan WithTransfers(const Plan& source, const Timeline& timeline, const Residency& residency,
                   const std::vector<Slot>& slots);

}  // namespace thimble
