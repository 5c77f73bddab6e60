#include "ir/onnx/unsupported.h"

#include <map>
#include <set>
#include <vector>

#include "absl/strings/str_join.h"
#include "ir/onnx/lowerings.h"
#include "ir/status.h"

namespace thimble {
namespace {

using NodesByOp = std::map<std::string_view, std::vector<const OnnxNode*>>;

NodesByOp FindUnsupported(const OnnxModel& model, const OnnxGraph& root, bool with_subgraphs) {
  NodesByOp unsupported;
  std::set<const OnnxGraph*> seen;
  std::vector<const OnnxGraph*> pending = {&root};
  while (!pending.empty()) {
    const OnnxGraph* graph = pending.back();
    pending.pop_back();
    if (!seen.insert(graph).second) continue;
    for (const OnnxNode& node : graph->nodes) {
      if (const auto found = model.functions.find(node.op); found != model.functions.end()) {
        pending.push_back(&found->second.body);
      } else if (node.op != "Constant" && FindLowering(node.op) == nullptr) {
        unsupported[node.op].push_back(&node);
      }
      for (const auto& [name, attribute] : node.attributes) {
        const auto* subgraph = std::get_if<std::shared_ptr<const OnnxGraph>>(&attribute);
        if (with_subgraphs && subgraph != nullptr) pending.push_back(subgraph->get());
      }
    }
  }
  return unsupported;
}

}  // namespace

absl::Status CheckOpsSupported(const OnnxModel& model, const OnnxGraph& graph) {
  if (FindUnsupported(model, graph, /*with_subgraphs=*/false).empty()) return absl::OkStatus();
  std::vector<std::string> items;
  for (const auto& [op, nodes] : FindUnsupported(model, graph, /*with_subgraphs=*/true)) {
    items.push_back(absl::StrCat(
        op, " (node '", nodes[0]->name, "'",
        nodes.size() > 1 ? absl::StrCat(" and ", nodes.size() - 1, " more") : "", ")"));
  }
  return Unsupported(items.size() == 1 ? "unsupported op: " : "unsupported ops: ",
                     absl::StrJoin(items, ", "));
}

}  // namespace thimble
