#include "ir/onnx/train/test_support.h"

#include "absl/log/check.h"
#include "ir/io/file.h"
#include "ir/rules/verify.h"
#include "ir/status.h"
#include "ir/testing/tensors.h"

namespace thimble {

onnx::ModelProto ModelWith(int opset, std::string_view text,
                           const std::map<std::string, Ints>& weights) {
  onnx::ModelProto model;
  CHECK(model.ParseFromString(ModelBytes(opset, text)));
  for (const auto& [name, shape] : weights) {
    Tensor values = RandomTensor(DType::kF32, shape, model.graph().initializer_size());
    for (float& value : values.values<float>()) value = 1 + value / 2;
    onnx::TensorProto& tensor = *model.mutable_graph()->add_initializer();
    tensor.set_name(name);
    tensor.set_data_type(onnx::TensorProto::FLOAT);
    tensor.mutable_dims()->Assign(shape.begin(), shape.end());
    tensor.set_raw_data(values.data(), values.byte_size());
  }
  return model;
}

std::shared_ptr<const ByteSource> SourceOf(const onnx::ModelProto& model) {
  return MemorySource("model.onnx", model.SerializeAsString());
}

absl::StatusOr<TrainableModel> ImportTrainable(const onnx::ModelProto& model,
                                               const TrainingImportOptions& options) {
  ASSIGN_OR_RETURN(TrainableModel trainable, ImportOnnxForTraining(SourceOf(model), options));
  RETURN_IF_ERROR(Verify(trainable.graph));
  return trainable;
}

TensorMap WeightsOf(const Graph& graph) {
  TensorMap weights;
  for (const Node& node : graph.nodes()) {
    if (node.op != Op::kConstant) continue;
    const Constant& constant = node.attributes.GetConstant("value");
    if (!constant.is_literal()) weights[constant.name()] = constant.Load().value();
  }
  return weights;
}

std::vector<std::string> WeightNames(const Graph& graph) {
  std::vector<std::string> names;
  for (const auto& [name, value] : WeightsOf(graph)) names.push_back(name);
  return names;
}

}  // namespace thimble
