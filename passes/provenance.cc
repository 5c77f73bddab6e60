#include "passes/provenance.h"

#include <algorithm>
#include <iterator>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "passes/views.h"

namespace thimble {
namespace {

// Takes constant time if `to` is empty, so a list can travel down a long chain of rewrites.
template <typename T>
void MoveAll(std::vector<T>& from, std::vector<T>& to) {
  if (to.empty()) {
    to.swap(from);
  } else {
    std::ranges::move(from, std::back_inserter(to));
    from.clear();
  }
}

// How likely a node is to be where a user would look for the time or the fault.
int Prominence(const Node& node) {
  if (IsView(node.op)) return 0;
  return node.op == Op::kMap ? 1 : 2;
}

}  // namespace

void HandOnNames(Graph& graph, ValueId from, ValueId to) {
  MoveAll(graph.value(from).names, graph.value(to).names);
}

void RescueNames(Graph& graph, const Node& node) {
  std::vector<TensorName>& names = graph.value(node.output()).names;
  if (names.empty()) return;
  const std::optional<Ints> perm = AsTranspose(graph, node);
  if (!perm) return;
  for (TensorName& name : names) {
    name.perm = name.perm.empty() ? *perm : Permute(*perm, name.perm);
    if (std::ranges::is_sorted(name.perm)) name.perm.clear();
  }
  HandOnNames(graph, node.output(), node.inputs[0]);
}

void HandOnOrigins(Graph& graph, absl::Span<const NodeId> removed, absl::Span<const NodeId> added,
                   ValueId replacement) {
  const NodeId producer = graph.value(replacement).producer;
  if (producer == kNoNode) return;
  // The recipes of a step's weights are not part of the step.
  const auto takes_part = [&](const Node& node) {
    return graph.value(replacement).is_constant || !graph.value(node.output()).is_constant;
  };
  std::vector<Node*> heirs;
  Node* chief = &graph.node(producer);
  for (const NodeId id : added) {
    Node& node = graph.node(id);
    if (!takes_part(node)) continue;
    heirs.push_back(&node);
    if (Prominence(node) > Prominence(*chief)) chief = &node;
  }

  const std::vector<Origin> replaced = graph.node(removed.back()).origins;
  for (const NodeId id : removed) {
    Node& node = graph.node(id);
    if (node.origins.empty() || !takes_part(node)) continue;
    const Dim count = ElementCount(graph.shape(node.output()));
    const auto alike = std::ranges::find_if(heirs, [&](const Node* heir) {
      return heir->op == node.op && ElementCount(graph.shape(heir->output())) == count;
    });
    MoveAll(node.origins, (alike != heirs.end() ? *alike : chief)->origins);
  }
  // Views get none: they often cancel, which would leave the origin on an unrelated node.
  for (Node* heir : heirs) {
    if (heir->origins.empty() && !IsView(heir->op)) heir->origins = replaced;
  }
}

void DropRepeatedOrigins(Node& node) {
  if (node.origins.size() < 2) return;
  absl::flat_hash_set<std::pair<std::string, std::string>> seen;
  std::erase_if(node.origins, [&](const Origin& origin) {
    return !seen.emplace(origin.name, origin.op_type).second;
  });
}

}  // namespace thimble
