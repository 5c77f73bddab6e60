#include "ir/onnx/parse.h"

#include <algorithm>
#include <bit>
#include <exception>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "ir/io/file_kind.h"
#include "ir/onnx/parse_proto.h"
#include "ir/onnx/wire.h"
#include "ir/status.h"
#include "onnx/defs/schema.h"
#include "onnx/onnx_pb.h"

namespace thimble {
namespace {

static_assert(std::endian::native == std::endian::little, "ONNX's elements are used as they lie");

using Elements = decltype(OnnxTensor::elements);
using onnx::AttributeProto;
using onnx::TensorProto;

// The low `width` bytes of each number.
template <typename Numbers>
std::string Pack(const Numbers& numbers, size_t width) {
  std::string bytes;
  bytes.reserve(numbers.size() * width);
  for (const auto& number : numbers) bytes.append(reinterpret_cast<const char*>(&number), width);
  return bytes;
}

Elements SkippedElements(const TensorProto& tensor, std::string_view note) {
  const std::vector<std::string_view> words = absl::StrSplit(note, ' ');
  int field = 0;
  int64_t offset = 0;
  int64_t length = 0;
  if (words.size() != 3 || !absl::SimpleAtoi(words[0], &field) ||
      !absl::SimpleAtoi(words[1], &offset) || !absl::SimpleAtoi(words[2], &length) ||
      (field == TensorProto::kFloatDataFieldNumber && tensor.data_type() != TensorProto::FLOAT) ||
      (field == TensorProto::kDoubleDataFieldNumber && tensor.data_type() != TensorProto::DOUBLE)) {
    return Invalid("its elements are stored in the field of another type");
  }
  return OnnxFileRange{.offset = offset, .length = length};
}

Elements ExternalElements(const TensorProto& tensor) {
  OnnxFileRange range = {.location = ""};
  for (const auto& entry : tensor.external_data()) {
    if (entry.key() == "location") range.location = entry.value();
    if ((entry.key() == "offset" && !absl::SimpleAtoi(entry.value(), &range.offset)) ||
        (entry.key() == "length" && !absl::SimpleAtoi(entry.value(), &range.length.emplace()))) {
      return Invalid("the ", entry.key(), " of its external data, '", entry.value(),
                     "', is not a number");
    }
  }
  return range;
}

Elements ConvertElements(const TensorProto& tensor) {
  const absl::StatusOr<DType> dtype = FromOnnxType(tensor.data_type());
  if (!dtype.ok()) return dtype.status();
  if (tensor.has_segment()) return Unsupported("tensors in segments are not supported");
  if (tensor.data_location() == TensorProto::EXTERNAL) return ExternalElements(tensor);
  for (const auto& entry : tensor.external_data()) {
    if (entry.key() == kSkippedPayloadKey) return SkippedElements(tensor, entry.value());
  }
  if (!tensor.raw_data().empty()) return tensor.raw_data();
  const size_t width = ByteSize(*dtype);
  switch (*dtype) {
    case DType::kF32:
      return Pack(tensor.float_data(), width);
    case DType::kF64:
      return Pack(tensor.double_data(), width);
    case DType::kI64:
      return Pack(tensor.int64_data(), width);
    case DType::kU32:
    case DType::kU64:
      return Pack(tensor.uint64_data(), width);
    default:
      return Pack(tensor.int32_data(), width);
  }
}

OnnxTensor Convert(const TensorProto& tensor) {
  return {tensor.name(), tensor.data_type(), Ints(tensor.dims().begin(), tensor.dims().end()),
          ConvertElements(tensor)};
}

std::shared_ptr<const OnnxTensor> Convert(const onnx::SparseTensorProto& tensor) {
  return std::make_shared<OnnxTensor>(OnnxTensor{tensor.values().name(),
                                                 tensor.values().data_type(),
                                                 Ints(tensor.dims().begin(), tensor.dims().end()),
                                                 Unsupported("sparse tensors are not supported")});
}

OnnxGraph Convert(const onnx::GraphProto& graph);

OnnxAttribute Convert(const AttributeProto& attribute) {
  if (!attribute.ref_attr_name().empty()) return OnnxAttributeReference{attribute.ref_attr_name()};
  switch (attribute.type()) {
    case AttributeProto::INT:
      return attribute.i();
    case AttributeProto::FLOAT:
      return double{attribute.f()};
    case AttributeProto::STRING:
      return attribute.s();
    case AttributeProto::INTS:
      return Ints(attribute.ints().begin(), attribute.ints().end());
    case AttributeProto::FLOATS:
      return std::vector<double>(attribute.floats().begin(), attribute.floats().end());
    case AttributeProto::STRINGS:
      return std::vector<std::string>(attribute.strings().begin(), attribute.strings().end());
    case AttributeProto::TENSOR:
      return std::make_shared<const OnnxTensor>(Convert(attribute.t()));
    case AttributeProto::SPARSE_TENSOR:
      return Convert(attribute.sparse_tensor());
    case AttributeProto::GRAPH:
      return std::make_shared<const OnnxGraph>(Convert(attribute.g()));
    default:
      return std::monostate{};
  }
}

std::string OpName(std::string_view domain, std::string_view name, std::string_view overload) {
  return absl::StrCat(IsDefaultDomain(domain) ? "" : absl::StrCat(domain, "."), name,
                      overload.empty() ? "" : ":", overload);
}

template <typename Owner>
int64_t DefaultOpset(const Owner& owner) {
  for (const onnx::OperatorSetIdProto& opset : owner.opset_import()) {
    if (IsDefaultDomain(opset.domain())) return opset.version();
  }
  return 0;
}

template <typename Owner>
std::vector<OnnxNode> ConvertNodes(const Owner& owner) {
  std::vector<OnnxNode> nodes;
  nodes.reserve(owner.node_size());
  for (const onnx::NodeProto& proto : owner.node()) {
    OnnxNode node = {.name = proto.name(),
                     .op = OpName(proto.domain(), proto.op_type(), proto.overload()),
                     .inputs = {proto.input().begin(), proto.input().end()},
                     .outputs = {proto.output().begin(), proto.output().end()}};
    if (node.name.empty()) node.name = absl::StrCat(proto.op_type(), "#", nodes.size());
    for (const AttributeProto& attribute : proto.attribute()) {
      node.attributes.emplace(attribute.name(), Convert(attribute));
    }
    nodes.push_back(std::move(node));
  }
  return nodes;
}

std::string KindOf(const onnx::TypeProto& type) {
  if (type.has_tensor_type()) return "tensor";
  if (type.has_sequence_type()) return "sequence";
  if (type.has_optional_type()) return "optional";
  if (type.has_map_type()) return "map";
  return type.has_sparse_tensor_type() ? "sparse tensor" : "unknown";
}

// `symbols` holds the names in use, and gains those made up here.
OnnxPort Convert(const onnx::ValueInfoProto& info, std::set<std::string>& symbols) {
  const onnx::TypeProto::Tensor& tensor = info.type().tensor_type();
  OnnxPort port = {info.name(), KindOf(info.type()), tensor.elem_type()};
  const bool is_optional = info.type().has_optional_type();
  const onnx::TypeProto& content =
      is_optional ? info.type().optional_type().elem_type() : info.type();
  const bool is_sequence = content.has_sequence_type();
  const onnx::TypeProto& element = is_sequence ? content.sequence_type().elem_type() : content;
  if (element.has_tensor_type()) {
    port.type = element.tensor_type().elem_type();
    port.is_sequence = is_sequence;
    port.is_optional = is_optional;
  }
  if (!tensor.has_shape()) return port;
  Shape shape;
  for (const auto& dim : tensor.shape().dim()) {
    if (dim.has_dim_value() && dim.dim_value() >= 0) {
      shape.emplace_back(dim.dim_value());
      continue;
    }
    std::string name = dim.dim_param();
    // Some converters write "?" for every size that they do not know.
    if (name.empty() || name == "?") {
      name = absl::StrCat(info.name(), "_dim", shape.size());
      std::ranges::replace_if(name, [](char c) { return !absl::ascii_isalnum(c); }, '_');
      while (!symbols.insert(name).second) name += '_';
    }
    shape.push_back(Dim::Symbol(name));
  }
  port.shape = std::move(shape);
  return port;
}

OnnxGraph Convert(const onnx::GraphProto& graph) {
  OnnxGraph result = {.nodes = ConvertNodes(graph)};
  for (const TensorProto& tensor : graph.initializer()) {
    result.initializers.push_back(std::make_shared<OnnxTensor>(Convert(tensor)));
  }
  for (const auto& tensor : graph.sparse_initializer()) {
    result.initializers.push_back(Convert(tensor));
  }
  std::set<std::string_view> initialized;
  for (const auto& tensor : result.initializers) initialized.insert(tensor->name);
  std::set<std::string> symbols;
  for (const onnx::ValueInfoProto& input : graph.input()) {
    for (const auto& dim : input.type().tensor_type().shape().dim())
      symbols.insert(dim.dim_param());
  }
  for (const onnx::ValueInfoProto& input : graph.input()) {
    if (!initialized.contains(input.name())) result.inputs.push_back(Convert(input, symbols));
  }
  for (const onnx::ValueInfoProto& output : graph.output()) {
    result.outputs.push_back(Convert(output, symbols));
  }
  return result;
}

OnnxFunction Convert(const onnx::FunctionProto& function) {
  OnnxFunction result = {.body = {.nodes = ConvertNodes(function)},
                         .opset = DefaultOpset(function)};
  for (const std::string& name : function.input()) result.body.inputs.push_back({name});
  for (const std::string& name : function.output()) result.body.outputs.push_back({name});
  for (const AttributeProto& attribute : function.attribute_proto()) {
    result.defaults.emplace(attribute.name(), Convert(attribute));
  }
  return result;
}

// With the attributes of the kinds that the standard's functions take.
onnx::NodeProto ToProto(const OnnxNode& node) {
  onnx::NodeProto proto;
  proto.set_op_type(node.op);
  for (const std::string& name : node.inputs) proto.add_input(name);
  for (const std::string& name : node.outputs) proto.add_output(name);
  for (const auto& [name, value] : node.attributes) {
    AttributeProto& attribute = *proto.add_attribute();
    attribute.set_name(name);
    if (const auto* number = std::get_if<int64_t>(&value)) {
      attribute.set_type(AttributeProto::INT);
      attribute.set_i(*number);
    } else if (const auto* real = std::get_if<double>(&value)) {
      attribute.set_type(AttributeProto::FLOAT);
      attribute.set_f(static_cast<float>(*real));
    } else if (const auto* word = std::get_if<std::string>(&value)) {
      attribute.set_type(AttributeProto::STRING);
      attribute.set_s(*word);
    } else if (const auto* numbers = std::get_if<Ints>(&value)) {
      attribute.set_type(AttributeProto::INTS);
      attribute.mutable_ints()->Assign(numbers->begin(), numbers->end());
    }
  }
  return proto;
}

onnx::TypeProto ToProto(const std::optional<TensorType>& type) {
  onnx::TypeProto proto;
  if (!type) return proto;
  proto.mutable_tensor_type()->set_elem_type(ToOnnxType(type->dtype));
  onnx::TensorShapeProto& shape = *proto.mutable_tensor_type()->mutable_shape();
  for (const Dim& size : type->shape) {
    auto& dim = *shape.add_dim();
    if (size.is_static()) dim.set_dim_value(size.value());
  }
  return proto;
}

absl::StatusOr<OnnxFunction> BuildStandardFunction(
    const OnnxNode& node, int64_t opset, absl::Span<const std::optional<TensorType>> inputs) {
  const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(node.op, static_cast<int>(opset));
  if (schema == nullptr) return Invalid("opset ", opset, " has no such op");
  const onnx::NodeProto call = ToProto(node);
  schema->Verify(call);
  onnx::FunctionProto body;
  if (schema->HasFunction()) {
    body = *schema->GetFunction(schema->function_opset_versions().back());
  } else {
    std::vector<onnx::TypeProto> types;
    for (const std::optional<TensorType>& input : inputs) types.push_back(ToProto(input));
    if (!schema->HasContextDependentFunction() ||
        !schema->BuildContextDependentFunction(
            onnx::FunctionBodyBuildContextImpl(call, types), body,
            schema->context_dependent_function_opset_versions().back())) {
      return Unsupported("the standard gives no definition for these inputs and attributes");
    }
  }
  OnnxFunction function = Convert(body);
  for (const auto& [name, attribute] : schema->attributes()) {
    if (attribute.default_value.has_type()) {
      function.defaults.emplace(name, Convert(attribute.default_value));
    }
  }
  return function;
}

absl::Status ParseInto(const absl::StatusOr<std::string>& bytes,
                       google::protobuf::MessageLite& message) {
  RETURN_IF_ERROR(bytes.status());
  return message.ParseFromString(*bytes) ? absl::OkStatus() : Invalid("Protobuf cannot parse it");
}

absl::Status NotOnnx(const ByteSource& source, const absl::Status& reason) {
  if (source.size() == 0) return Invalid("the file is empty; expected an ONNX model");
  if (const std::optional<std::string> kind = GuessFileKind(source, WantedFile::kModel)) {
    return Invalid("not an ONNX model but ", *kind);
  }
  if (!absl::IsInvalidArgument(reason)) return reason;
  return WithContext(reason, "not a valid ONNX model");
}

}  // namespace

absl::StatusOr<onnx::ModelProto> ParseModelProto(const ByteSource& source,
                                                 Annotations annotations) {
  onnx::ModelProto proto;
  absl::Status status = ParseInto(StripOnnxModel(source, annotations), proto);
  if (!proto.has_graph()) status.Update(Invalid("it holds no graph"));
  // The opsets follow the graph, so a file can be cut between them and still parse.
  if (proto.opset_import().empty()) {
    status.Update(Invalid("it names no opset, as if the file were cut short"));
  }
  if (!status.ok()) return NotOnnx(source, status);
  return proto;
}

OnnxTensor FromProto(const TensorProto& proto) { return Convert(proto); }

absl::StatusOr<OnnxModel> FromProto(const onnx::ModelProto& proto) {
  OnnxModel model = {.producer = std::string(absl::StripAsciiWhitespace(
                         absl::StrCat(proto.producer_name(), " ", proto.producer_version()))),
                     .ir_version = proto.ir_version(),
                     .opset = DefaultOpset(proto),
                     .graph = Convert(proto.graph())};
  for (const onnx::FunctionProto& function : proto.functions()) {
    const std::string name = OpName(function.domain(), function.name(), function.overload());
    if (!model.functions.emplace(name, Convert(function)).second) {
      return Invalid("function '", name, "' is defined twice");
    }
  }
  return model;
}

absl::StatusOr<OnnxModel> ParseOnnxModel(const ByteSource& source) {
  ASSIGN_OR_RETURN(const onnx::ModelProto proto, ParseModelProto(source, Annotations::kDrop));
  return FromProto(proto);
}

absl::StatusOr<OnnxFunction> StandardFunction(const OnnxNode& node, int64_t opset,
                                              absl::Span<const std::optional<TensorType>> inputs) {
  try {
    return BuildStandardFunction(node, opset, inputs);
  } catch (const std::exception& error) {
    return Invalid(error.what());
  }
}

}  // namespace thimble
