#include <vector>

#include "passes/train/rules.h"

namespace thimble {
namespace {

// `part` in zeros that have `size` along `axis`, at the positions start, start + step and so on.
ValueId Spread(Backward& b, ValueId part, int axis, const Dim& size, const Dim& start,
               int64_t step) {
  if (!b.ok()) return kNoValue;
  TensorType whole = b.type(part);
  const Dim count = whole.shape[axis];
  // A slice that is empty may start anywhere.
  const bool is_inside =
      count.lower_bound() > 0 || (ProvablyAtMost(0, start) && ProvablyAtMost(start + count, size));
  if ((step == 1 || count == 1) && is_inside) {
    Shape low(whole.rank());
    Shape high(whole.rank());
    low[axis] = start;
    high[axis] = size - start - count;
    return b.Emit(Op::kPad, {part, b.ScalarLike(part, 0)}, {{"low", low}, {"high", high}});
  }
  whole.shape[axis] = size;
  const ValueId positions = b.Add(b.Mul(b.Iota(count), b.DimScalar(step)), b.DimScalar(start));
  return b.Scatter(b.Zeros(whole), part, {positions}, axis, "replace");
}

}  // namespace

void IdentityGradient(Backward& b, const Node& node, ValueId dy) { b.Give(node.inputs[0], dy); }

void ReshapeGradient(Backward& b, const Node& node, ValueId dy) {
  b.Give(node.inputs[0], Reshaped(b, dy, b.shape(node.inputs[0])));
}

void TransposeGradient(Backward& b, const Node& node, ValueId dy) {
  b.Give(node.inputs[0], b.Transpose(dy, InversePermutation(node.attributes.GetInts("perm"))));
}

void SliceGradient(Backward& b, const Node& node, ValueId dy) {
  const ValueId x = node.inputs[0];
  const Shape& whole = b.shape(x);
  const Shape& starts = node.attributes.GetDims("starts");
  const Shape& sizes = node.attributes.GetDims("sizes");
  const Ints& steps = node.attributes.GetInts("steps");
  std::vector<int> cut;
  for (int axis = 0; axis < b.rank(x); ++axis) {
    if (sizes[axis] != whole[axis] || starts[axis] != 0 || steps[axis] != 1) cut.push_back(axis);
  }
  if (cut.size() == 1 && steps[cut[0]] == 1 && starts[cut[0]].is_static() &&
      sizes[cut[0]].lower_bound() > 0) {
    b.GivePart(x, cut[0], starts[cut[0]].value(), dy);
    return;
  }
  for (const int axis : cut) dy = Spread(b, dy, axis, whole[axis], starts[axis], steps[axis]);
  b.Give(x, dy);
}

void PadGradient(Backward& b, const Node& node, ValueId dy) {
  const ValueId x = node.inputs[0];
  const ValueId fill = node.inputs[1];
  if (b.Wants(x)) {
    b.Give(x, b.Slice(dy, node.attributes.GetDims("low"), b.shape(x), Ints(b.rank(x), 1)));
  }
  if (b.Wants(fill)) {
    const ValueId inside = b.Zeros({DType::kBool, b.shape(x)});
    const ValueId margin = b.Emit(Op::kPad, {inside, b.Scalar(DType::kBool, 1)}, node.attributes);
    b.Give(fill, b.Where(margin, dy));
  }
}

void ConcatGradient(Backward& b, const Node& node, ValueId dy) {
  const int64_t axis = node.attributes.GetInt("axis");
  Dim start = 0;
  for (const ValueId part : node.inputs) {
    const Dim& size = b.shape(part)[axis];
    if (b.Wants(part)) b.Give(part, b.SliceAxis(dy, axis, start, size));
    start = start + size;
  }
}

void UnfoldGradient(Backward& b, const Node& node, ValueId dy) {
  const ValueId x = node.inputs[0];
  const Window window = Window::From(node.attributes, node.attributes.GetInts("window"));
  const int64_t axis = node.attributes.GetInt("axis");
  const auto first = b.shape(x).begin() + axis;
  b.Give(x, b.Fold(dy, axis, {first, first + window.rank()}, window));
}

void FoldGradient(Backward& b, const Node& node, ValueId dy) {
  const ValueId x = node.inputs[0];
  const int64_t axis = node.attributes.GetInt("axis");
  const size_t count = node.attributes.GetDims("sizes").size();
  const Ints size = Evaluate(absl::MakeSpan(b.shape(x)).subspan(axis + count, count), {});
  b.Give(x, b.Unfold(dy, axis, Window::From(node.attributes, size)));
}

// The rows go straight into the terms so far, so a table that is read twice has one gradient.
void GatherGradient(Backward& b, const Node& node, ValueId dy) {
  const ValueId data = node.inputs[0];
  const ValueId so_far = b.Take(data);
  b.Give(data, b.Scatter(so_far != kNoValue ? so_far : b.Zeros(b.type(data)), dy,
                         {node.inputs.begin() + 1, node.inputs.end()},
                         node.attributes.GetInt("axis"), "add"));
}

}  // namespace thimble
