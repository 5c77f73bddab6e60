#include "ir/onnx/describe.h"

#include <set>

#include "absl/strings/ascii.h"
#include "ir/onnx/parse_proto.h"
#include "ir/status.h"

namespace thimble {
namespace {

std::string ElementText(int type) {
  return absl::AsciiStrToLower(onnx::TensorProto::DataType_Name(type));
}

std::string TypeText(const onnx::TypeProto& type) {
  switch (type.value_case()) {
    case onnx::TypeProto::kTensorType:
      return absl::StrCat("tensor(", ElementText(type.tensor_type().elem_type()), ")");
    case onnx::TypeProto::kSparseTensorType:
      return absl::StrCat("sparse_tensor(", ElementText(type.sparse_tensor_type().elem_type()),
                          ")");
    case onnx::TypeProto::kSequenceType:
      return absl::StrCat("seq(", TypeText(type.sequence_type().elem_type()), ")");
    case onnx::TypeProto::kOptionalType:
      return absl::StrCat("optional(", TypeText(type.optional_type().elem_type()), ")");
    case onnx::TypeProto::kMapType:
      return absl::StrCat("map(", ElementText(type.map_type().key_type()), ",",
                          TypeText(type.map_type().value_type()), ")");
    default:
      return "unknown";
  }
}

PortDescription DescribeValue(const onnx::ValueInfoProto& value) {
  PortDescription port = {value.name(), TypeText(value.type())};
  if (!value.type().tensor_type().has_shape()) return port;
  port.shape.emplace();
  for (const auto& dim : value.type().tensor_type().shape().dim()) {
    DeclaredSize& size = port.shape->emplace_back();
    if (dim.has_dim_value() && dim.dim_value() >= 0) size = dim.dim_value();
    if (!dim.dim_param().empty()) size = dim.dim_param();
  }
  return port;
}

}  // namespace

absl::StatusOr<ModelDescription> DescribeOnnx(const ByteSource& source) {
  ASSIGN_OR_RETURN(const onnx::ModelProto model,
                   WithContext(ParseModelProto(source, Annotations::kKeep), source.name()));
  const onnx::GraphProto& graph = model.graph();
  ModelDescription result = {.producer_name = model.producer_name(),
                             .domain = model.domain(),
                             .description = model.doc_string(),
                             .version = model.model_version(),
                             .graph_name = graph.name(),
                             .graph_description = graph.doc_string()};
  for (const auto& entry : model.metadata_props()) result.metadata[entry.key()] = entry.value();
  std::set<std::string_view> weights;
  for (const auto& tensor : graph.initializer()) weights.insert(tensor.name());
  for (const auto& tensor : graph.sparse_initializer()) weights.insert(tensor.values().name());
  for (const onnx::ValueInfoProto& input : graph.input()) {
    if (!weights.contains(input.name())) result.inputs.push_back(DescribeValue(input));
  }
  for (const onnx::ValueInfoProto& output : graph.output()) {
    result.outputs.push_back(DescribeValue(output));
  }
  return result;
}

PortDescription DescribePort(const TensorInfo& port) {
  std::vector<DeclaredSize> shape;
  for (const Dim& size : port.type.shape) {
    if (size.is_static()) {
      shape.emplace_back(size.value());
    } else {
      shape.emplace_back(size.symbol() ? std::string(*size.symbol()) : size.ToString());
    }
  }
  return {port.name, absl::StrCat("tensor(", ElementText(ToOnnxType(port.type.dtype)), ")"),
          std::move(shape)};
}

}  // namespace thimble
