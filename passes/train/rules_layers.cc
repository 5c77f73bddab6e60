#include <utility>
#include <vector>

#include "ir/rules/decompose.h"
#include "passes/train/rules.h"

namespace thimble {
namespace {

ValueId SwapLastAxes(Backward& b, ValueId x) {
  if (!b.ok()) return kNoValue;
  Ints perm = Axes(b.rank(x));
  std::swap(perm[perm.size() - 2], perm.back());
  return b.Transpose(x, perm);
}

// Gives `x` the product of `left` and `right`. If `x` is a transposed view, as the weights of a
// linear layer often are, it computes the transposed product, which lies as the view's source does.
void GiveProduct(Backward& b, ValueId x, ValueId left, ValueId right) {
  const Node* view = b.graph().producer(x);
  const bool is_transposed = view != nullptr && view->op == Op::kTranspose &&
                             view->attributes.GetInts("perm").back() != b.rank(x) - 1;
  if (!is_transposed || b.rank(left) != b.rank(right)) {
    b.Give(x, b.Emit(Op::kMatMul, {left, right}));
    return;
  }
  const ValueId first = SwapLastAxes(b, right);
  b.Give(x, SwapLastAxes(b, b.Emit(Op::kMatMul, {first, SwapLastAxes(b, left)})));
}

ValueId AsMatrix(Backward& b, ValueId x) {
  const absl::Span<const Dim> shape = b.shape(x);
  return Reshaped(b, x, {ElementCount(shape.first(shape.size() - 1)), shape.back()});
}

}  // namespace

void MatMulGradient(Backward& b, const Node& node, ValueId dy) {
  const ValueId left = node.inputs[0];
  const ValueId right = node.inputs[1];
  if (b.Wants(left)) GiveProduct(b, left, dy, SwapLastAxes(b, right));
  if (!b.Wants(right)) return;
  if (b.rank(right) == 2) {
    const ValueId columns = SwapLastAxes(b, AsMatrix(b, left));
    GiveProduct(b, right, columns, AsMatrix(b, dy));
  } else {
    GiveProduct(b, right, SwapLastAxes(b, left), dy);
  }
}

void ConvGradient(Backward& b, const Node& node, ValueId dy) {
  const ValueId x = node.inputs[0];
  const ValueId w = node.inputs[1];
  if (b.Wants(w)) {
    Attributes attributes = node.attributes;
    attributes.Set("window", Evaluate(absl::MakeSpan(b.shape(w)).subspan(2), {}));
    b.Give(w, b.Emit(Op::kConvFilterGrad, {x, dy}, std::move(attributes)));
  }
  if (b.Wants(x)) {
    Attributes attributes = node.attributes;
    const auto first = b.shape(x).begin() + (attributes.GetFlag("channels_last") ? 1 : 2);
    attributes.Set("sizes", Shape(first, first + b.rank(x) - 2));
    b.Give(x, b.Emit(Op::kConvInputGrad, {dy, w}, std::move(attributes)));
  }
}

void PoolGradient(Backward& b, const Node& node, ValueId dy) {
  b.Give(node.inputs[0], b.Emit(Op::kPoolGrad, {node.inputs[0], dy}, node.attributes));
}

void SoftmaxGradient(Backward& b, const Node& node, ValueId dy) {
  const ValueId y = node.output();
  b.Give(node.inputs[0], b.Mul(y, b.Sub(dy, b.Reduce("sum", b.Mul(dy, y), {b.rank(y) - 1}))));
}

void NormGradient(Backward& b, const Node& node, ValueId dy) {
  b.Give(node.inputs[0], b.Emit(Op::kNormGrad, {node.inputs[0], dy}, node.attributes));
}

void AttentionGradient(Backward& b, const Node& node, ValueId dy) {
  std::vector<ValueId> inputs = node.inputs;
  inputs.insert(inputs.begin() + 3, dy);
  const ValueId all = b.Emit(Op::kAttentionGrad, std::move(inputs), node.attributes);
  Dim start = 0;
  for (const ValueId x : absl::MakeSpan(node.inputs).first(3)) {
    const Dim count = ElementCount(b.shape(x));
    b.Give(x, Reshaped(b, b.SliceAxis(all, 0, start, count), b.shape(x)));
    start = start + count;
  }
  if (node.inputs.size() > 3 && b.Wants(node.inputs[3])) {
    b.Give(node.inputs[3], AttentionScoreGradient(b, node, dy));
  }
}

}  // namespace thimble
