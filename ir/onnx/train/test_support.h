// Imports and runs small models for the tests of training.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ir/onnx/test_models.h"
#include "ir/onnx/training.h"
#include "onnx/onnx_pb.h"

namespace thimble {

// As ModelBytes, with an f32 initializer of random numbers from 0.5 to 1.5 for each of `weights`.
onnx::ModelProto ModelWith(int opset, std::string_view text,
                           const std::map<std::string, Ints>& weights = {});
std::shared_ptr<const ByteSource> SourceOf(const onnx::ModelProto& model);

// Also verifies the graph.
absl::StatusOr<TrainableModel> ImportTrainable(const onnx::ModelProto& model,
                                               const TrainingImportOptions& options = {});
// The named constants.
TensorMap WeightsOf(const Graph& graph);
std::vector<std::string> WeightNames(const Graph& graph);

}  // namespace thimble
