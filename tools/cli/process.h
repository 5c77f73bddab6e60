// Measures this process.
#pragma once

#include <cstdint>

namespace thimble {

// The time since the process started, the loading of shared libraries included.
double ProcessMilliseconds();

int64_t PeakResidentBytes();

}  // namespace thimble
