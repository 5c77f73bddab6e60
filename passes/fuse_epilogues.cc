#include "passes/fuse_epilogues.h"

#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "passes/editor.h"
#include "passes/fusion.h"

namespace thimble {
namespace {

// The longest group that starts with `host` and that the target accepts.
//
// It takes users in the graph's order, and may end only where every use of an earlier result is
// inside the group. Then no operand can depend on the group, so fusing makes no cycle.
FusionGroup GrowEpilogue(Editor& editor, const Node& host, const Target& target,
                         const absl::flat_hash_set<const Node*>& taken) {
  FusionGroup group = {&host};
  size_t best = 1;
  std::multiset<NodeId> waiting;
  while (true) {
    const ValueId last = group.back()->output();
    if (editor.UseCount(last) > kMaxScalarInstructions) break;
    const absl::Span<const NodeId> users = editor.Users(last);
    const bool is_output = std::ssize(users) < editor.UseCount(last);
    if (is_output || users.empty()) break;
    waiting.insert(users.begin(), users.end());
    const NodeId next = *waiting.begin();
    waiting.erase(next);
    const Node& map = editor.graph().node(next);
    if (taken.contains(&map) || !CanJoin(editor, map, host)) break;
    group.push_back(&map);
    const std::optional<FusedProgram> fused = JoinPrograms(group);
    if (!fused) break;
    if (waiting.empty() && editor.dtype(map.output()) == editor.dtype(host.output()) &&
        target.AcceptsEpilogue(editor.graph(), host, fused->program, fused->operands)) {
      best = group.size();
    }
  }
  group.resize(best);
  return group;
}

}  // namespace

// relu(conv(x, w) + bias + residual) => conv{epilogue}(x, w, bias, residual)
absl::StatusOr<bool> FuseEpilogues(Graph& graph, const Target& target) {
  Editor editor(graph);
  std::vector<FusionGroup> groups;
  absl::flat_hash_set<const Node*> taken;
  for (const Node& host : graph.nodes()) {
    if (!TakesEpilogue(host.op)) continue;
    FusionGroup group = GrowEpilogue(editor, host, target, taken);
    if (group.size() == 1) continue;
    taken.insert(group.begin(), group.end());
    groups.push_back(std::move(group));
  }
  return FuseGroups(editor, groups);
}

}  // namespace thimble
