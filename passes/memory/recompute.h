// Computes values again instead of keeping them.
#pragma once

#include <cstdint>
#include <optional>

#include "passes/memory/timeline.h"

namespace thimble {

// While temporaries alone pass `capacity`, drops one during its longest gap and repeats the steps
// that wrote it, cheapest first. That is done only where it takes less than `worth` times as long
// as a swap, and where those steps' operands are still there and unchanged: so it gives the same
// bits, and never repeats a write to state. Nothing if there is no such value.
std::optional<Timeline> Recompute(const Timeline& timeline, const Machine& machine,
                                  int64_t capacity, double worth);

}  // namespace thimble
