#include "passes/fold_batch_norm.h"

#include <cmath>
#include <optional>

#include "passes/editor.h"
#include "passes/match.h"

namespace thimble {
namespace {

// A conv or matmul with constant weights, plus a bias or kNoValue, whose results have one use.
struct Layer {
  const Node* node;
  ValueId bias;
};

int ChannelAxis(const Editor& editor, const Node& layer) {
  const bool first = layer.op == Op::kConv && !layer.attributes.GetFlag("channels_last");
  return first ? 1 : editor.rank(layer.output()) - 1;
}

bool IsPerChannelConstant(const Editor& editor, const Node& layer, ValueId x) {
  if (!editor.IsConstant(x)) return false;
  const Dim count = ElementCount(editor.shape(x));
  const int axis = ChannelAxis(editor, layer);
  return count == 1 ||
         (count == editor.shape(x)[axis] && count == editor.shape(layer.output())[axis]);
}

const Node* MatchWeighted(const Editor& editor, ValueId x) {
  const Node* node = editor.Producer(x);
  const bool matches = node != nullptr && (node->op == Op::kConv || node->op == Op::kMatMul) &&
                       editor.IsConstant(node->inputs[1]) && editor.UseCount(x) == 1;
  return matches ? node : nullptr;
}

std::optional<Layer> MatchLayer(const Editor& editor, ValueId x) {
  if (const Node* node = MatchWeighted(editor, x)) return Layer{node, kNoValue};
  const Node* add = MatchMap(editor, x, ScalarOp::kAdd);
  if (add == nullptr || editor.UseCount(x) != 1) return std::nullopt;
  for (const int side : {0, 1}) {
    const Node* node = MatchWeighted(editor, add->inputs[side]);
    const ValueId bias = add->inputs[1 - side];
    if (node != nullptr && IsPerChannelConstant(editor, *node, bias)) return Layer{node, bias};
  }
  return std::nullopt;
}

// Whether `op` by the literal `operand` could overflow the terms of a sum, or round the sum on
// purpose, as adding and subtracting 1.5 * 2^23 does. Weights are not looked at, and are taken to
// be sane.
bool IsExtreme(Editor& editor, ScalarOp op, ValueId operand) {
  constexpr double kLimit = 0x1p20;
  const Node* leaf = editor.Producer(operand, Op::kConstant);
  if (leaf == nullptr || !leaf->attributes.GetConstant("value").is_literal()) return false;
  const Tensor* numbers = editor.Peek(operand);
  for (int64_t i = 0; numbers != nullptr && i < numbers->size(); ++i) {
    const double number = numbers->GetAsDouble(i);
    if (!(std::abs(op == ScalarOp::kDiv ? 1 / number : number) < kLimit)) return true;
  }
  return false;
}

// (layer(x, w) + b) * s => layer(x, w * s) + b * s, and alike for / s
ValueId FoldScale(Editor& editor, const Layer& layer, ScalarOp op, ValueId scale) {
  const Node& node = *layer.node;
  Shape per_filter(editor.rank(node.inputs[1]), 1);
  (node.op == Op::kConv ? per_filter.front() : per_filter.back()) =
      ElementCount(editor.shape(scale));
  const ValueId weights = editor.Map(op, {node.inputs[1], editor.Reshape(scale, per_filter)});
  const ValueId result = editor.Emit(node.op, {node.inputs[0], weights}, node.attributes);
  return layer.bias == kNoValue ? result : editor.Add(result, editor.Map(op, {layer.bias, scale}));
}

// (layer(x, w) + b) + c => layer(x, w) + (b + c), and alike for - c
ValueId FoldOffset(Editor& editor, const Layer& layer, ScalarOp op, ValueId offset) {
  const ValueId result = layer.node->output();
  if (layer.bias != kNoValue) return editor.Add(result, editor.Map(op, {layer.bias, offset}));
  return op == ScalarOp::kSub ? editor.Add(result, editor.Map(ScalarOp::kNeg, {offset})) : kNoValue;
}

ValueId FoldIntoLayer(Editor& editor, const Node& node) {
  const std::optional<ScalarOp> op = ScalarOpOf(node);
  const bool scales = op == ScalarOp::kMul || op == ScalarOp::kDiv;
  if (!op || (!scales && op != ScalarOp::kAdd && op != ScalarOp::kSub)) return kNoValue;
  // Scaled weights could leave the narrow range of a 16-bit float.
  const DType dtype = editor.dtype(node.output());
  if (dtype != DType::kF32 && dtype != DType::kF64) return kNoValue;
  if (editor.IsConstant(node.output())) return kNoValue;
  const int side = Commutes(*op) && editor.IsConstant(node.inputs[0]) ? 1 : 0;
  const std::optional<Layer> layer = MatchLayer(editor, node.inputs[side]);
  const ValueId operand = node.inputs[1 - side];
  if (!layer || !IsPerChannelConstant(editor, *layer->node, operand)) return kNoValue;
  if (IsExtreme(editor, *op, operand)) return kNoValue;
  return scales ? FoldScale(editor, *layer, *op, operand)
                : FoldOffset(editor, *layer, *op, operand);
}

}  // namespace

absl::StatusOr<bool> FoldBatchNorm(Graph& graph) { return Editor(graph).Run({FoldIntoLayer}); }

}  // namespace thimble
