// Writes a trained model as an ONNX file.
#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "absl/status/status.h"
#include "ir/onnx/train/editable_model.h"
#include "ir/onnx/training.h"

namespace thimble {

// Makes every BatchNormalization and Dropout act as in inference.
void SetInferenceMode(EditableModel& model);

// As SaveTrainedOnnx. It takes the initializers out of `model`.
absl::Status WriteModel(EditableModel& model, const std::set<std::string>& changed,
                        const WeightReader& read, const std::string& path, int64_t max_file_bytes);

}  // namespace thimble
