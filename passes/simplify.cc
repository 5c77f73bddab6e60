#include "passes/simplify.h"

#include <limits>
#include <optional>
#include <vector>

#include "passes/match.h"
#include "passes/simplify_rules.h"

namespace thimble {
namespace {

// conv(pad(x, 0)) => conv(x) with more padding, and alike for a pool and what it pads with
ValueId AbsorbPad(Editor& editor, const Node& node) {
  if (node.op != Op::kConv && node.op != Op::kPool) return kNoValue;
  const Node* pad = editor.Producer(node.inputs[0], Op::kPad);
  if (pad == nullptr) return kNoValue;
  const bool is_max = node.op == Op::kPool && node.attributes.GetString("kind") == "max";
  const double fill = is_max ? -std::numeric_limits<double>::infinity() : 0;
  if (MatchScalar(editor, pad->inputs[1]) != fill) return kNoValue;

  const bool channels_last = node.attributes.GetFlag("channels_last");
  Attributes attributes = node.attributes;
  for (const char* side : {"low", "high"}) {
    const Shape& extra = pad->attributes.GetDims(side);
    if (extra[0] != 0 || (channels_last ? extra.back() : extra[1]) != 0) return kNoValue;
    Shape sum = attributes.GetDims(side);
    for (size_t i = 0; i < sum.size(); ++i) sum[i] = sum[i] + extra[i + (channels_last ? 1 : 2)];
    attributes.Set(side, sum);
  }
  std::vector<ValueId> inputs = node.inputs;
  inputs[0] = pad->inputs[0];
  return editor.Emit(node.op, inputs, attributes);
}

// The producer of `x` if it multiplies by a plain matrix, and has one use.
const Node* MatchProjection(const Editor& editor, ValueId x) {
  const Node* matmul = editor.Producer(x, Op::kMatMul);
  const bool matches =
      matmul != nullptr && editor.UseCount(x) == 1 && editor.rank(matmul->inputs[1]) == 2;
  return matches ? matmul : nullptr;
}

// reshape(matmul(x, w) + bias) => matmul(reshape(x), w) + bias, if it keeps the last axis
// Exporters flatten around a Gemm, and the reshape would keep what follows out of the epilogue.
ValueId ReshapeBeforeProjection(Editor& editor, const Node& node) {
  if (node.op != Op::kReshape) return kNoValue;
  const ValueId source = node.inputs[0];
  Shape shape = editor.shape(node.output());
  if (shape.size() < 2 || editor.rank(source) < 2 || shape.back() != editor.shape(source).back() ||
      shape.back().lower_bound() == 0 || editor.UseCount(source) != 1) {
    return kNoValue;
  }
  const Node* matmul = MatchProjection(editor, source);
  ValueId bias = kNoValue;
  if (const Node* add = MatchMap(editor, source, ScalarOp::kAdd)) {
    const int side = MatchProjection(editor, add->inputs[0]) != nullptr ? 0 : 1;
    matmul = MatchProjection(editor, add->inputs[side]);
    bias = add->inputs[1 - side];
    const Shape& row = editor.shape(bias);
    if (row.empty() || ElementCount(row) != row.back() ||
        editor.shape(add->inputs[side]) != editor.shape(source)) {
      return kNoValue;
    }
  }
  if (matmul == nullptr) return kNoValue;
  shape.back() = editor.shape(matmul->inputs[0]).back();
  const ValueId product =
      editor.Emit(Op::kMatMul, {editor.Reshape(matmul->inputs[0], shape), matmul->inputs[1]});
  if (bias == kNoValue) return product;
  return editor.Add(product, editor.Reshape(bias, {editor.shape(bias).back()}));
}

}  // namespace

absl::StatusOr<bool> Simplify(Graph& graph) {
  return Editor(graph).Run({
      DropNeutralOperand,
      CancelInvolution,
      ExpandPower,
      SimplifySelect,
      MergeCasts,
      SinkBroadcasts,
      DropIdleMovement,
      MergeReshapes,
      MergeTransposes,
      MergeBroadcasts,
      MergeSlices,
      TransposeToReshape,
      ReshapeBeforeTranspose,
      SliceOnePart,
      FlattenConcat,
      GatherToSlice,
      AbsorbPad,
      ReshapeBeforeProjection,
  });
}

}  // namespace thimble
