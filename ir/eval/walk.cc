#include "ir/eval/walk.h"

#include <algorithm>
#include <vector>

namespace thimble::eval {
namespace {

struct Axis {
  int64_t size;
  Ints strides;  // In each layout.
  int64_t index = 0;
};

// Innermost first and never none, without sizes of 1, and with neighbours merged where every layout
// steps through the two as through one.
std::vector<Axis> MergedAxes(const Ints& shape, absl::Span<const Layout> layouts) {
  std::vector<Axis> axes;
  for (size_t i = shape.size(); i-- > 0;) {
    if (shape[i] == 1) continue;
    Axis axis = {shape[i]};
    for (const Layout& layout : layouts) axis.strides.push_back(layout.strides[i]);
    const auto continues = [&](int64_t outer, int64_t inner) {
      return outer == inner * axes.back().size;
    };
    if (!axes.empty() && std::ranges::equal(axis.strides, axes.back().strides, continues)) {
      axes.back().size *= axis.size;
    } else {
      axes.push_back(std::move(axis));
    }
  }
  if (axes.empty()) axes.push_back({1, Ints(layouts.size())});
  return axes;
}

}  // namespace

Layout Layout::Broadcast(const Ints& shape, int rank) {
  Layout layout = Dense(shape);
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) layout.strides[i] = 0;
  }
  layout.strides.resize(rank);
  return layout;
}

void ForEachRun(const Ints& shape, absl::Span<const Layout> layouts,
                absl::FunctionRef<void(absl::Span<const Run>, int64_t)> visit) {
  if (ElementCount(shape) == 0) return;
  std::vector<Axis> axes = MergedAxes(shape, layouts);
  std::vector<Run> runs(layouts.size());
  for (size_t i = 0; i < runs.size(); ++i) runs[i] = {layouts[i].offset, axes[0].strides[i]};
  const auto move = [&](Axis& axis, int64_t distance) {
    axis.index += distance;
    for (size_t i = 0; i < runs.size(); ++i) runs[i].offset += distance * axis.strides[i];
  };
  while (true) {
    visit(runs, axes[0].size);
    auto axis = axes.begin() + 1;
    for (; axis != axes.end() && axis->index + 1 == axis->size; ++axis) move(*axis, -axis->index);
    if (axis == axes.end()) return;
    move(*axis, 1);
  }
}

Ints Offsets(const Ints& shape, const Layout& layout) {
  Ints offsets;
  ForEachRun(shape, {layout}, [&](absl::Span<const Run> runs, int64_t count) {
    for (int64_t i = 0; i < count; ++i) offsets.push_back(runs[0].offset + i * runs[0].stride);
  });
  return offsets;
}

}  // namespace thimble::eval
