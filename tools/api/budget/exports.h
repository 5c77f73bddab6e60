// Holds an exported plan to the memory budget that it is loaded with.
#pragma once

#include "absl/status/status.h"
#include "backends/device.h"
#include "thimble/runtime.h"
#include "tools/api/load.h"

namespace thimble {

// Refuses one that needs more. One that was compiled without a budget gets a placement for
// `device`, which may be null, with all its weights resident and all the room that is left as its
// arena's.
absl::Status HoldToBudget(CheckedPlan& checked, const MemoryBudget& budget, const Device* device);

}  // namespace thimble
