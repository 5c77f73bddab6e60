// Times the transfers of a residency, and writes them into a plan.
#pragma once

#include <cstdint>

#include "passes/memory/evict.h"
#include "passes/memory/timeline.h"

namespace thimble {

// Starts loads early and waits for stores late, so that both run beside other steps, as far as the
// load stays within `capacity`.
void OverlapTransfers(const Timeline& timeline, const Machine& machine, int64_t capacity,
                      Residency& residency);

// The plan in which each stay has a buffer of its own, with transfers and waits around it. A buffer
// that leaves keeps its place in the table, and becomes the slow one.
SizedPlan WithTransfers(const SizedPlan& source, const Timeline& timeline,
                        const Residency& residency);

}  // namespace thimble
