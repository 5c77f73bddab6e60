// The ends of steps that run in the background.
#pragma once

#include "ir/plan.h"

namespace thimble {

// Adds a wait for each all_reduce and transfer, as late as it can be: before the next step that
// touches its result or writes to its operand, or else at the end. A transfer to the slower tier is
// there to free memory, so it gets only the time of the next kernel.
void AddWaits(Plan& plan);

}  // namespace thimble
