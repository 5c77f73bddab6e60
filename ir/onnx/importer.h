// Walks a model's nodes: resolves names, inlines functions and branches, and runs the lowerings.
#pragma once

#include <memory>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "ir/onnx/model.h"
#include "ir/onnx/run_time.h"
#include "ir/onnx/training_notes.h"

namespace thimble {

// Adds the nodes and outputs of `model`, which was parsed from `source`, to the builder's graph.
// `inputs` has a value for each input of the model. `training` is null for inference.
absl::Status ImportNodes(const OnnxModel& model, std::shared_ptr<const ByteSource> source,
                         absl::Span<const ValueId> inputs, RunTime& run, TrainingNotes* training);

}  // namespace thimble
