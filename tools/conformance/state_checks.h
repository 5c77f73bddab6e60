// The checks of plans that write state in place, which every device must pass. Each runs a seeded
// random plan several times, and adds a GoogleTest failure unless it follows the evaluator.
#pragma once

#include "backends/device.h"

namespace thimble {

// A graph whose state is read, viewed, exchanged and replaced in any order.
void CheckRandomState(const Device& device, int seed);

// A step that trains a random model with a random optimiser.
void CheckRandomTrainingStep(const Device& device, int seed);

}  // namespace thimble
