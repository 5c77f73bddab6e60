// Buffers' lifetimes, and their reuse in place.
#pragma once

#include <vector>

#include "ir/plan.h"

namespace thimble {

// Sets the lifetime of each buffer. Where a step's result may overwrite an input, as
// `may_overwrite[step][input]` says, and that input is a whole temporary buffer that nothing reads
// later or in another way, the two buffers become one.
void SettleBuffers(Plan& plan, const std::vector<std::vector<bool>>& may_overwrite);

}  // namespace thimble
