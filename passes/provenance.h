// Keeps the model's own node and tensor names attached to the graph while it is rewritten.
#pragma once

#include "absl/types/span.h"
#include "ir/graph.h"

namespace thimble {

// Moves the names of `from` to `to`, which holds the same tensor.
void HandOnNames(Graph& graph, ValueId from, ValueId to);

// For a node that is about to go: if it only permutes axes, its input can stand for its names.
void RescueNames(Graph& graph, const Node& node);

// Moves the origins of the `removed` nodes, of which the last is the one that `replacement` stands
// in for, to the `added` nodes that do their work, or else to the producer of `replacement`.
void HandOnOrigins(Graph& graph, absl::Span<const NodeId> removed, absl::Span<const NodeId> added,
                   ValueId replacement);

void DropRepeatedOrigins(Node& node);

}  // namespace thimble
