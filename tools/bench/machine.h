// The facts about this machine that a measurement depends on.
#pragma once

#include <string>

#include "tools/bench/result.h"

namespace thimble {

// What cannot be found out stays empty. `thimble` is the binary that lists the devices, in a
// process of its own, so that no driver is loaded into this one.
BenchMachine ProbeMachine(const std::string& thimble);

}  // namespace thimble
