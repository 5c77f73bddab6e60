#include "passes/memory/swap/select.h"

#include <algorithm>
#include <string>

#include "ir/status.h"

namespace thimble::swapping {
namespace {

enum class Pattern : uint8_t { kName, kScope, kType };

bool Matches(const Node& node, Pattern pattern, std::string_view text) {
  if (pattern == Pattern::kType && Name(node.op) == text) return true;
  return std::ranges::any_of(node.origins, [&](const Origin& origin) {
    if (pattern == Pattern::kType) return origin.op_type == text;
    return pattern == Pattern::kName ? origin.name == text : origin.name.starts_with(text);
  });
}

absl::Status AddMatches(const Graph& graph, Pattern pattern, absl::Span<const std::string> texts,
                        std::string_view what, OpSet& ops) {
  for (const std::string& text : texts) {
    bool found = false;
    for (const Node& node : graph.nodes()) {
      if (!Matches(node, pattern, text)) continue;
      ops.insert(graph.value(node.output()).producer);
      found = true;
    }
    if (!found) return Invalid("the ", what, " '", text, "' matches no op");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<OpSet> SelectSeeds(const Graph& graph, const SwapOptions& options) {
  if (options.from_ops.empty() && options.from_scope.empty()) return DefaultSeeds(graph);
  OpSet ops;
  RETURN_IF_ERROR(AddMatches(graph, Pattern::kName, options.from_ops, "starting op", ops));
  if (!options.from_scope.empty()) {
    RETURN_IF_ERROR(
        AddMatches(graph, Pattern::kScope, {options.from_scope}, "starting scope", ops));
  }
  // A layer's gradients and the recipes of its weights bear its name too.
  std::erase_if(ops, [&](NodeId id) {
    const Node& node = graph.node(id);
    return node.role != Role::kForward || graph.value(node.output()).is_constant;
  });
  if (ops.empty()) return Invalid("the starting ops and scope match no op of the forward pass");
  return EarliestOps(graph, ops);
}

absl::StatusOr<OpSet> SelectProducers(const Graph& graph, const SwapOptions& options) {
  OpSet ops;
  RETURN_IF_ERROR(AddMatches(graph, Pattern::kScope, options.scopes, "included scope", ops));
  RETURN_IF_ERROR(AddMatches(graph, Pattern::kType, options.types, "included type", ops));
  if (ops.empty()) {
    for (size_t i = 0; i < graph.nodes().size(); ++i) ops.insert(ops.end(), static_cast<NodeId>(i));
  }
  OpSet out;
  RETURN_IF_ERROR(AddMatches(graph, Pattern::kScope, options.no_scopes, "excluded scope", out));
  RETURN_IF_ERROR(AddMatches(graph, Pattern::kType, options.no_types, "excluded type", out));
  for (const NodeId id : out) ops.erase(id);
  return ops;
}

}  // namespace thimble::swapping
