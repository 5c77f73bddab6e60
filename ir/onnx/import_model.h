// What importing for inference and for training have in common.
#pragma once

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/onnx/import.h"
#include "ir/onnx/model.h"
#include "ir/onnx/training_notes.h"

namespace thimble {

// Checks `model`, which was parsed from `source`, and the options, and lowers it. The graph still
// has its dead nodes. `training` is null for inference.
absl::StatusOr<Graph> ImportModel(const OnnxModel& model,
                                  const std::shared_ptr<const ByteSource>& source,
                                  const ImportOptions& options, TrainingNotes* training);

std::vector<OnnxPortInfo> PortInfos(const std::vector<OnnxPort>& ports);

}  // namespace thimble
