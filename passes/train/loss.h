// The losses, each with its own gradient.
#pragma once

#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "passes/train/step.h"

namespace thimble {

struct Loss {
  ValueId value;               // As kLossOutput, for this process.
  ValueId gradient;            // Of `value`, for the scored output.
  ValueId correct = kNoValue;  // As kCorrectOutput, if the loss has classes.
};

// Whether `spec` can score an output of this type.
absl::Status CheckScoredOutput(const TensorInfo& output, const LossSpec& spec);

// Adds the inputs and nodes that score `y`. With cross-entropy, a label that is neither a class nor
// ignored fails the run.
absl::StatusOr<Loss> AddLoss(Graph& graph, ValueId y, const LossSpec& spec);

}  // namespace thimble
