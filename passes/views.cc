#include "passes/views.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace thimble {
namespace {

// The axes of size 1 if `unit`, else the others.
Ints AxesWhere(const Shape& shape, bool unit) {
  Ints axes = Axes(static_cast<int>(shape.size()));
  std::erase_if(axes, [&](int64_t axis) { return (shape[axis] == 1) != unit; });
  return axes;
}

// Axes on the two sides of a reshape that hold the same elements.
struct Group {
  Ints sources;  // None has size 1.
  Ints targets;
};

// Cuts a reshape into as many groups as possible. `order` lists the axes of `x` as it sees them.
std::optional<std::vector<Group>> SplitReshape(const Shape& x, const Ints& order,
                                               const Shape& target) {
  std::vector<Group> groups;
  Group group;
  int64_t next = 0;
  const auto close_at = [&](int64_t end) {
    while (next < end || (next < std::ssize(target) && target[next] == 1)) {
      group.targets.push_back(next++);
    }
    groups.push_back(std::exchange(group, {}));
  };
  // Leading sizes of 1 are a group of their own, so that a batch of one stays in front.
  close_at(0);
  for (const int64_t axis : order) {
    if (x[axis] == 1) continue;
    group.sources.push_back(axis);
    const Dim wanted = ElementCount(Permute(x, group.sources));
    Dim count = 1;
    for (int64_t end = next; end < std::ssize(target); ++end) {
      count = count * target[end];
      if (count != wanted) continue;
      close_at(end + 1);
      break;
    }
  }
  if (!group.sources.empty() || next < std::ssize(target)) return std::nullopt;
  return groups;
}

}  // namespace

ValueId SourceOf(const Graph& graph, ValueId x) {
  const Node* node = graph.producer(x);
  while (node != nullptr && IsView(node->op)) node = graph.producer(x = node->inputs[0]);
  return x;
}

std::optional<Ints> AsTranspose(const Graph& graph, const Node& node) {
  if (node.op == Op::kTranspose) return node.attributes.GetInts("perm");
  if (node.op != Op::kReshape) return std::nullopt;
  const Shape& from = graph.shape(node.inputs[0]);
  const Shape& to = graph.shape(node.output());
  Ints perm(to.size());
  for (const bool unit : {false, true}) {
    const Ints sources = AxesWhere(from, unit);
    const Ints targets = AxesWhere(to, unit);
    if (Permute(from, sources) != Permute(to, targets)) return std::nullopt;
    for (size_t i = 0; i < targets.size(); ++i) perm[targets[i]] = sources[i];
  }
  return perm;
}

bool MovesOnlyUnitAxes(const Shape& shape, const Ints& perm) {
  Ints moved = perm;
  std::erase_if(moved, [&](int64_t axis) { return shape[axis] == 1; });
  return std::ranges::is_sorted(moved);
}

std::optional<Regrouping> Regroup(const Shape& x, const Ints& perm, const Shape& target) {
  std::optional<std::vector<Group>> groups = SplitReshape(x, perm, target);
  if (!groups) return std::nullopt;
  std::ranges::sort(*groups, {}, [](const Group& group) {
    return group.sources.empty() ? int64_t{-1} : std::ranges::min(group.sources);
  });
  Ints inner = Axes(static_cast<int>(x.size()));
  const Ints places = AxesWhere(x, /*unit=*/false);
  auto place = places.begin();
  Ints targets;
  for (const Group& group : *groups) {
    for (const int64_t axis : group.sources) inner[*place++] = axis;
    targets.insert(targets.end(), group.targets.begin(), group.targets.end());
  }
  if (std::ranges::is_sorted(targets)) return std::nullopt;
  return Regrouping{std::move(inner), Permute(target, targets), InversePermutation(targets)};
}

}  // namespace thimble
