#include "passes/train/backward.h"

#include <algorithm>
#include <utility>

namespace thimble {

Backward::Backward(Graph& graph, std::vector<bool> wanted)
    : Builder(graph), wanted_(std::move(wanted)), terms_(wanted_.size()) {}

void Backward::Give(ValueId x, ValueId term) {
  if (!Wants(x) || !ok()) return;
  Ints axes;
  for (int axis = 0; axis < rank(term); ++axis) {
    if (shape(term)[axis] != (rank(x) == 0 ? 1 : shape(x)[axis])) axes.push_back(axis);
  }
  if (!axes.empty()) term = Reduce("sum", term, axes);
  term = Reshaped(*this, term, shape(x));
  ValueId& sum = terms_[Index(x)].sum;
  sum = sum == kNoValue ? term : Add(sum, term);
}

void Backward::GivePart(ValueId x, int64_t axis, int64_t start, ValueId part) {
  if (Wants(x) && ok()) terms_[Index(x)].parts.push_back({axis, start, part});
}

ValueId Backward::Take(ValueId x) {
  std::vector<Part> parts = std::move(terms_[Index(x)].parts);
  std::ranges::stable_sort(parts, {},
                           [](const Part& part) { return std::pair(part.axis, part.start); });
  while (!parts.empty()) Give(x, JoinParts(type(x), parts));
  return std::exchange(terms_[Index(x)], {}).sum;
}

// Padding each part to the whole would take time quadratic in the steps of a recurrent layer.
ValueId Backward::JoinParts(const TensorType& whole, std::vector<Part>& parts) {
  const int64_t axis = parts.front().axis;
  std::vector<ValueId> row;
  Dim end = 0;
  const auto fill_to = [&](const Dim& position) {
    TensorType gap = whole;
    gap.shape[axis] = position - end;
    if (gap.shape[axis] != 0) row.push_back(Zeros(gap));
  };
  std::vector<Part> rest;
  for (const Part& part : parts) {
    if (part.axis != axis || !ProvablyAtMost(end, part.start)) {
      rest.push_back(part);
      continue;
    }
    fill_to(part.start);
    row.push_back(part.value);
    end = shape(part.value)[axis] + part.start;
  }
  fill_to(whole.shape[axis]);
  parts = std::move(rest);
  return Concat(std::move(row), axis);
}

ValueId Reshaped(Builder& b, ValueId x, const Shape& shape) {
  return b.shape(x) == shape ? x : b.Emit(Op::kReshape, {x}, {{"shape", shape}});
}

}  // namespace thimble
