// The ends of steps that run in the background.
#pragma once

#include "ir/plan.h"

namespace thimble {

// Adds a wait for each all_reduce, as late as it can be: before the next step that touches its
// buffer, or else at the end.
void AddWaits(Plan& plan);

}  // namespace thimble
