#include "ir/onnx/train/write.h"

#include <algorithm>
#include <filesystem>
#include <memory>
#include <optional>
#include <system_error>
#include <utility>
#include <vector>

#include "ir/eval/evaluator.h"
#include "ir/io/atomic_file.h"
#include "ir/rounding.h"
#include "ir/status.h"

namespace thimble {
namespace {

namespace fs = std::filesystem;
using onnx::NodeProto;
using onnx::TensorProto;
using Nodes = google::protobuf::RepeatedPtrField<NodeProto>;

// Runtimes map external data that starts at a page.
constexpr int64_t kPageBytes = 4096;

// Calls `visit` for each list of nodes in the model: the main graph's, subgraphs' and functions'.
template <typename Visit>
void ForEachBody(Nodes& nodes, onnx::GraphProto* graph, const Visit& visit) {
  visit(nodes, graph);
  for (NodeProto& node : nodes) {
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (!attribute.has_g()) continue;
      ForEachBody(*attribute.mutable_g()->mutable_node(), attribute.mutable_g(), visit);
    }
  }
}

template <typename Visit>
void ForEachBody(EditableModel& model, const Visit& visit) {
  ForEachBody(*model.graph().mutable_node(), &model.graph(), visit);
  for (onnx::FunctionProto& function : *model.proto().mutable_functions()) {
    ForEachBody(*function.mutable_node(), nullptr, visit);
  }
}

// The statistics that nodes[index] gave as further outputs are now just its inputs.
void ForwardStatistics(Nodes& nodes, int index, std::vector<std::string>& spare) {
  NodeProto& norm = *nodes.Mutable(index);
  for (int output = norm.output_size() - 1; output > 0; --output) {
    if (!norm.output(output).empty()) {
      NodeProto& identity = *nodes.Add();
      identity.set_op_type("Identity");
      identity.add_input(norm.input(output % 2 == 1 ? 3 : 4));
      identity.add_output(norm.output(output));
      spare.push_back(norm.output(output));
      for (int i = nodes.size() - 1; i > index + 1; --i) nodes.SwapElements(i, i - 1);
    }
    norm.mutable_output()->RemoveLast();
  }
}

bool LiesInFile(const TensorProto& tensor) { return tensor.external_data_size() > 0; }

void ClearElements(TensorProto& tensor) {
  tensor.clear_float_data();
  tensor.clear_double_data();
  tensor.clear_int32_data();
  tensor.clear_raw_data();
  tensor.clear_external_data();
  tensor.clear_data_location();
}

std::string_view BytesOf(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data()), static_cast<size_t>(tensor.byte_size())};
}

// Tensors inside nodes are written with the graph, so they are brought into it.
absl::Status LoadNestedTensors(EditableModel& model) {
  std::vector<TensorProto*> nested;
  ForEachBody(model, [&](Nodes& nodes, onnx::GraphProto* graph) {
    if (graph != nullptr && graph != &model.graph()) {
      for (TensorProto& tensor : *graph->mutable_initializer()) nested.push_back(&tensor);
    }
    for (NodeProto& node : nodes) {
      for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
        if (attribute.has_t()) nested.push_back(attribute.mutable_t());
      }
    }
  });
  for (onnx::FunctionProto& function : *model.proto().mutable_functions()) {
    for (onnx::AttributeProto& attribute : *function.mutable_attribute_proto()) {
      if (attribute.has_t()) nested.push_back(attribute.mutable_t());
    }
  }
  for (TensorProto* tensor : nested) {
    if (!LiesInFile(*tensor)) continue;
    ASSIGN_OR_RETURN(const Constant constant, model.Elements(*tensor));
    ASSIGN_OR_RETURN(const Tensor values, constant.Load());
    ClearElements(*tensor);
    tensor->set_raw_data(BytesOf(values));
  }
  return absl::OkStatus();
}

// An initializer on its way to the file.
struct Piece {
  TensorProto tensor;
  // The elements that the model had, if `tensor` does not hold those to write.
  std::optional<Constant> elements;
  // Where they go, if that is the file of external data.
  std::optional<int64_t> external_offset;

  int64_t element_bytes() const {
    return elements ? ByteSize(elements->dtype(), ElementCount(elements->shape())) : 0;
  }
  int64_t inline_bytes() const { return external_offset ? 0 : element_bytes(); }

  // The graph's field, up to the elements.
  std::string Header() const {
    std::string body = tensor.SerializeAsString();
    if (elements && !external_offset) {
      body += DelimitedHeader(TensorProto::kRawDataFieldNumber, element_bytes());
    }
    return DelimitedHeader(onnx::GraphProto::kInitializerFieldNumber,
                           std::ssize(body) + inline_bytes()) +
           body;
  }
};

absl::StatusOr<std::vector<Piece>> TakeInitializers(EditableModel& model,
                                                    const std::set<std::string>& changed) {
  for (const std::string& name : changed) {
    if (model.Initializer(name) == nullptr) return Invalid("the model has no weight '", name, "'");
  }
  // A tensor that cannot be read did not keep the model from training, if nothing uses it.
  std::vector<std::string> faulty;
  for (const TensorProto& tensor : model.graph().initializer()) {
    if (LiesInFile(tensor) && !model.Elements(tensor).ok()) faulty.push_back(tensor.name());
  }
  for (const std::string& name : faulty) model.RemoveIfUnread(name);

  std::vector<Piece> pieces;
  for (TensorProto& tensor : *model.graph().mutable_initializer()) {
    std::optional<Constant> elements;
    if (LiesInFile(tensor) || changed.contains(tensor.name())) {
      ASSIGN_OR_RETURN(elements, model.Elements(tensor));
      ClearElements(tensor);
    }
    pieces.push_back({std::move(tensor), std::move(elements)});
  }
  model.graph().clear_initializer();
  return pieces;
}

void MoveOutside(std::vector<Piece>& pieces, const std::string& location) {
  int64_t offset = 0;
  for (Piece& piece : pieces) {
    if (piece.element_bytes() <= kMaxInlinePayload) continue;
    const auto note = [&](const std::string& key, const std::string& value) {
      onnx::StringStringEntryProto& entry = *piece.tensor.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    };
    piece.tensor.set_data_location(TensorProto::EXTERNAL);
    note("location", location);
    note("offset", absl::StrCat(offset));
    note("length", absl::StrCat(piece.element_bytes()));
    piece.external_offset = offset;
    offset += RoundUp(piece.element_bytes(), kPageBytes);
  }
}

// A file that exists may hold the weights of the model that is about to be replaced.
std::string FreshDataPath(const std::string& path) {
  std::string candidate = path + ".data";
  std::error_code error;
  for (int i = 1; fs::exists(fs::symlink_status(candidate, error)); ++i) {
    candidate = absl::StrCat(path, ".", i, ".data");
  }
  return candidate;
}

absl::StatusOr<Tensor> NewElements(const Piece& piece, const Constant& old,
                                   const WeightReader& read) {
  ASSIGN_OR_RETURN(Tensor values, read(piece.tensor.name()));
  if (values.shape() != old.shape() || !IsFloat(values.dtype()) || !IsFloat(old.dtype())) {
    return Invalid("weight '", piece.tensor.name(), "' is ",
                   TensorType{old.dtype(), ToShape(old.shape())}, ", but its new value is ",
                   values.type());
  }
  ASSIGN_OR_RETURN(values, values.ToPlain());
  if (values.dtype() == old.dtype()) return values;
  return EvaluateOp(Op::kMap, {{"program", ScalarProgram::Of(ScalarOp::kCast, old.dtype())}},
                    {values});
}

}  // namespace

void SetInferenceMode(EditableModel& model) {
  const auto is_old = [](const onnx::OperatorSetIdProto& opset) {
    return IsDefaultDomain(opset.domain()) && opset.version() < 7;
  };
  const bool has_is_test = std::ranges::any_of(model.proto().opset_import(), is_old);
  std::vector<std::string> spare;
  ForEachBody(model, [&](Nodes& nodes, onnx::GraphProto* /*graph*/) {
    for (int i = 0; i < nodes.size(); ++i) {
      NodeProto& node = *nodes.Mutable(i);
      if (IsOp(node, {"BatchNormalization"}) && node.input_size() == 5) {
        RemoveAttribute(node, "training_mode");
        ForwardStatistics(nodes, i, spare);
      } else if (!IsOp(node, {"Dropout"})) {
        continue;
      } else if (node.input_size() == 3) {
        spare.push_back(node.input(2));
        node.mutable_input()->RemoveLast();
      }
      if (has_is_test) {
        RemoveAttribute(node, "is_test");
        onnx::AttributeProto& attribute = *node.add_attribute();
        attribute.set_name("is_test");
        attribute.set_type(onnx::AttributeProto::INT);
        attribute.set_i(1);
      }
    }
  });
  for (const std::string& name : spare) model.RemoveIfUnread(name);
  model.proto().clear_training_info();
}

absl::Status WriteModel(EditableModel& model, const std::set<std::string>& changed,
                        const WeightReader& read, const std::string& path, int64_t max_file_bytes) {
  RETURN_IF_ERROR(LoadNestedTensors(model));
  ASSIGN_OR_RETURN(std::vector<Piece> pieces, TakeInitializers(model, changed));
  std::string nodes;
  if (!model.graph().SerializeToString(&nodes)) {
    return Unsupported("the graph without its initializers is past Protobuf's limit of 2 GB");
  }
  model.proto().clear_graph();
  const std::string rest = model.proto().SerializeAsString();
  const auto graph_bytes = [&] {
    int64_t bytes = std::ssize(nodes);
    for (const Piece& piece : pieces) bytes += std::ssize(piece.Header()) + piece.inline_bytes();
    return bytes;
  };
  const auto front = [&] {
    return rest + DelimitedHeader(onnx::ModelProto::kGraphFieldNumber, graph_bytes());
  };

  ASSIGN_OR_RETURN(const std::unique_ptr<AtomicFile> file, AtomicFile::Create(path));
  std::unique_ptr<AtomicFile> data;
  std::string data_path;
  if (std::ssize(front()) + graph_bytes() > max_file_bytes) {
    data_path = FreshDataPath(path);
    MoveOutside(pieces, fs::path(data_path).filename());
    ASSIGN_OR_RETURN(data, AtomicFile::Create(data_path));
  }

  int64_t end = 0;
  const auto append = [&](std::string_view bytes) {
    return file->Write(std::exchange(end, end + std::ssize(bytes)), bytes);
  };
  RETURN_IF_ERROR(append(front()));
  RETURN_IF_ERROR(append(nodes));
  for (const Piece& piece : pieces) {
    RETURN_IF_ERROR(append(piece.Header()));
    if (!piece.elements) continue;
    ASSIGN_OR_RETURN(const Tensor values, changed.contains(piece.tensor.name())
                                              ? NewElements(piece, *piece.elements, read)
                                              : piece.elements->Load());
    RETURN_IF_ERROR(piece.external_offset ? data->Write(*piece.external_offset, BytesOf(values))
                                          : append(BytesOf(values)));
  }
  RETURN_IF_ERROR(file->Flush());
  if (data != nullptr) RETURN_IF_ERROR(data->Commit());
  return file->Commit();
}

}  // namespace thimble
