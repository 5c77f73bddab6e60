// Counts heap allocations. Linking this replaces malloc for the whole program.
#pragma once

#include <cstdint>

namespace thimble {

// How often any thread has called malloc, its relatives or operator new.
int64_t AllocationCount();

}  // namespace thimble
