#include "ir/onnx/import.h"

#include "ir/io/file.h"
#include "ir/onnx/import_model.h"
#include "ir/onnx/needs.h"
#include "ir/onnx/parse.h"
#include "ir/status.h"

namespace thimble {
namespace {

absl::StatusOr<Graph> Import(const std::shared_ptr<const ByteSource>& source,
                             const ImportOptions& options) {
  ASSIGN_OR_RETURN(const OnnxModel model, ParseOnnxModel(*source));
  ASSIGN_OR_RETURN(const Graph graph, ImportModel(model, source, options, /*training=*/nullptr));

  // Most of the shape arithmetic is dead by now.
  std::vector<ValueId> outputs = graph.Roots();
  for (const Node& node : graph.nodes()) {
    if (options.keep_weights_read && node.op == Op::kConstant &&
        graph.weights_read.contains(node.attributes.GetConstant("value").name())) {
      outputs.push_back(node.output());
    }
  }
  return Reorder(graph, Ancestors(graph, outputs));
}

}  // namespace

std::string ElementName(std::string_view sequence, size_t index) {
  return absl::StrCat(sequence, "[", index, "]");
}

absl::StatusOr<Graph> ImportOnnx(const std::shared_ptr<const ByteSource>& source,
                                 const ImportOptions& options) {
  absl::StatusOr<Graph> graph = Import(source, options);
  if (!graph.ok()) return WithContextAndNeeds(graph.status(), source->name());
  return graph;
}

absl::StatusOr<Graph> ImportOnnx(const std::string& path, const ImportOptions& options) {
  ASSIGN_OR_RETURN(const auto source, OpenFile(path));
  return ImportOnnx(source, options);
}

absl::StatusOr<OnnxModelInfo> ReadOnnxInfo(const std::shared_ptr<const ByteSource>& source) {
  ASSIGN_OR_RETURN(const OnnxModel model, WithContext(ParseOnnxModel(*source), source->name()));
  OnnxModelInfo info = {.producer = model.producer,
                        .ir_version = model.ir_version,
                        .opset = model.opset,
                        .inputs = PortInfos(model.graph.inputs),
                        .outputs = PortInfos(model.graph.outputs),
                        .weight_count = std::ssize(model.graph.initializers)};
  for (const OnnxNode& node : model.graph.nodes) ++info.op_counts[node.op];
  // Dim saturates, whatever sizes the file claims.
  Dim elements;
  Dim bytes;
  for (const auto& tensor : model.graph.initializers) {
    const Dim count = Max(ElementCount(tensor->shape), 0);
    elements = elements + count;
    bytes = bytes + CeilDiv(count * OnnxTypeBits(tensor->type), 8);
  }
  info.weight_elements = elements.value();
  info.weight_bytes = bytes.value();
  return info;
}

absl::StatusOr<OnnxModelInfo> ReadOnnxInfo(const std::string& path) {
  ASSIGN_OR_RETURN(const auto source, OpenFile(path));
  return ReadOnnxInfo(source);
}

}  // namespace thimble
