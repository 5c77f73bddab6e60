// The inverse of fusion.
#pragma once

#include "absl/status/statusor.h"
#include "ir/builder.h"
#include "ir/graph.h"

namespace thimble {

// Splits programs and epilogues into maps of one op each, the form that other passes match.
absl::StatusOr<bool> Unfuse(Graph& graph);

// The same for one node. Returns kNoValue if there is nothing to split.
ValueId UnfuseNode(Builder& builder, const Node& node);

}  // namespace thimble
