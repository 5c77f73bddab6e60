// The order of a training step's nodes.
#pragma once

#include <cstdint>

#include "ir/graph.h"

namespace thimble {

// The gradients that may be on their way between processes before the backward pass waits. Waiting
// later hides more of the transfer, and holds more memory.
inline constexpr int64_t kBytesInFlight = int64_t{64} << 20;

// Puts the forward pass first. A gradient, which is whatever depends on the input `seed`, follows
// as soon as it can, and a value that is computed again as late as it can. An update runs once its
// gradient is ready and the old value has been read for the last time, so it can work in place. The
// result of an all_reduce is not read until later ones of `bytes_in_flight` have started, or all.
void ScheduleStep(Graph& graph, ValueId seed, int64_t bytes_in_flight = kBytesInFlight);

}  // namespace thimble
