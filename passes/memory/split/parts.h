// Builds the graph in which the chosen nodes run a part at a time.
#pragma once

#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "passes/memory/split/choose.h"
#include "passes/memory/split/footprint.h"

namespace thimble::split {

// A node whose result is joined runs all of its parts where it stood. One that stays apart runs
// only as far as a reader needs, just before that reader, so bands flow down a chain one by one.
absl::StatusOr<Graph> BuildParts(const Footprint& footprint, const Choices& choices);

}  // namespace thimble::split
