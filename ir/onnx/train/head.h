// Edits at the end of a classifier.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/onnx/train/editable_model.h"

namespace thimble {

// Gives the Gemm, MatMul or Conv that the first output comes from fresh weights and biases for
// `classes` classes, drawn as PyTorch draws them, and adapts what follows it. Returns their names,
// which are the old ones' unless another node still reads those.
absl::StatusOr<std::vector<std::string>> ReplaceHead(EditableModel& model, int64_t classes,
                                                     uint64_t seed);

// The node that gives the first output its values, which later ones only reshape or cast. Null if
// that is an input or an initializer.
onnx::NodeProto* LastComputingNode(EditableModel& model);

}  // namespace thimble
