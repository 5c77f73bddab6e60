#include "ir/graph.h"
#include "ir/io/file.h"
#include "ir/status.h"
#include "tools/cli/commands.h"

namespace thimble {

absl::StatusOr<InspectReport> InspectCommand(const InspectRequest& request) {
  ASSIGN_OR_RETURN(const auto file, OpenFile(request.model));
  ASSIGN_OR_RETURN(const OnnxModelInfo info, ReadOnnxInfo(file));
  if (request.verify || request.weights) {
    return Invalid(request.model, ": is an ONNX file, but --verify and --weights are for exports");
  }
  const absl::StatusOr<Graph> graph = ImportOnnx(file, {.dims = request.dims});
  if (!graph.ok()) {
    // A valid model is worth describing even if it does not import as it stands.
    const bool is_valid = absl::IsUnimplemented(graph.status()) || NeedsOf(graph.status());
    if (is_valid) return InspectReport{info, graph.status()};
    return graph.status();
  }
  Dim flops;
  for (const Node& node : graph->nodes()) {
    if (!graph->value(node.output()).is_constant) flops = flops + FlopCount(*graph, node);
  }
  return InspectReport{info, flops};
}

}  // namespace thimble
