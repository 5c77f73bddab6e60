// Updates of state in place.
#pragma once

#include <vector>

#include "ir/plan.h"
#include "passes/lower/buffers.h"

namespace thimble {

// Takes a plan in which each linked output still has a buffer, and moves it into its input's. It is
// written there directly if no step needs the old value by then, and is otherwise copied there as
// soon as none does.
void UpdateStateInPlace(Plan& plan, Overwrites& may_overwrite);

}  // namespace thimble
