// Makes a graph that was written for one batch size take another.
#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "ir/onnx/training_notes.h"

namespace thimble {

// The graph that does for each of `batch` examples what `single` does for one. It needs no guess at
// which of the model's constants stand for the batch: every op gets the rule for a stack of its
// operands. Only the batch norms of `notes` span the examples, and each gets its own random
// numbers.
//
// Every input but the random key has a first size of 1, which becomes `batch`. So does that of an
// output; one with another shape gains an axis. The error names the node that has no rule.
absl::StatusOr<Graph> BatchExamples(const Graph& single, const TrainingNotes& notes,
                                    const Dim& batch);

// For the graph of a file that fixes its batch, imported with the symbol `batch` instead: fails,
// naming a node, unless the examples stay apart whatever their number.
absl::Status CheckBatchVaries(const Graph& graph, std::string_view batch);

}  // namespace thimble
