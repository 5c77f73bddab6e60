// The check of plans under a memory budget, which every device must pass.
#pragma once

#include "backends/device.h"

namespace thimble {

// Fits a random graph or training step into a random budget, some with swaps by hand, stores the
// plan and reads it back, and runs it twice. Adds a GoogleTest failure unless it keeps the budget,
// and gives the bits of the plan without one. Says whether the plan wrote to the slower tier.
bool CheckRandomBudget(const Device& device, int seed);

// Draws such a graph, large bounds and sizes within them, and runs nothing. Adds a failure if a
// step then asks for more scratch than a limit that was found for the bounds. Gives the number of
// calls for which a limit made the step take another method.
int CheckRandomScratchLimits(const Device& device, int seed);

}  // namespace thimble
