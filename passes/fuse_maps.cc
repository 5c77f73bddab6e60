#include "passes/fuse_maps.h"

#include <functional>
#include <map>
#include <ranges>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "passes/editor.h"
#include "passes/fusion.h"

namespace thimble {
namespace {

// `root` and the maps behind it that nothing else uses. Producers are tried latest first, so that
// all of a value's users have been settled by the time that it is.
FusionGroup GrowBackward(const Editor& editor, const Node& root) {
  const Graph& graph = editor.graph();
  FusionGroup group = {&root};
  std::map<NodeId, int, std::greater<>> uses_inside;
  const auto count_uses = [&](const Node& node) {
    for (const ValueId x : node.inputs) {
      if (graph.value(x).producer != kNoNode) ++uses_inside[graph.value(x).producer];
    }
  };
  count_uses(root);
  while (!uses_inside.empty()) {
    const auto [id, uses] = *uses_inside.begin();
    uses_inside.erase(uses_inside.begin());
    const Node& node = graph.node(id);
    if (uses != editor.UseCount(node.output()) || !CanJoin(editor, node, root)) continue;
    group.insert(group.begin(), &node);
    if (JoinPrograms(group)) {
      count_uses(node);
    } else {
      group.erase(group.begin());
    }
  }
  return group;
}

}  // namespace

// map{f}(map{g}(x), y) => map{f(g($0), $1)}(x, y)
absl::StatusOr<bool> FuseMaps(Graph& graph) {
  Editor editor(graph);
  std::vector<FusionGroup> groups;
  absl::flat_hash_set<const Node*> taken;
  for (const Node& root : graph.nodes() | std::views::reverse) {
    if (root.op != Op::kMap || taken.contains(&root) || editor.UseCount(root.output()) == 0) {
      continue;
    }
    FusionGroup group = GrowBackward(editor, root);
    if (group.size() == 1) continue;
    taken.insert(group.begin(), group.end());
    groups.push_back(std::move(group));
  }
  return FuseGroups(editor, groups);
}

}  // namespace thimble
