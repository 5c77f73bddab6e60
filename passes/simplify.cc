#include "passes/simplify.h"

#include <limits>
#include <optional>
#include <vector>

#include "passes/match.h"
#include "passes/simplify_rules.h"
#include "passes/views.h"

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

// A product with a plain matrix, plus a row or kNoValue, whose results have one use.
struct Projection {
  const Node* matmul;
  ValueId bias;
};

std::optional<Projection> MatchProjection(const Editor& editor, ValueId x) {
  const auto product = [&](ValueId v) -> const Node* {
    const Node* matmul = editor.Producer(v, Op::kMatMul);
    const bool matches = matmul != nullptr && editor.rank(matmul->inputs[1]) == 2 &&
                         editor.UseCount(v) == 1 && editor.shape(v) == editor.shape(x);
    return matches ? matmul : nullptr;
  };
  if (const Node* matmul = product(x)) return Projection{matmul, kNoValue};
  const Node* add = MatchMap(editor, x, ScalarOp::kAdd);
  if (add == nullptr || editor.UseCount(x) != 1) return std::nullopt;
  for (const int side : {0, 1}) {
    const Node* matmul = product(add->inputs[side]);
    const Shape& row = editor.shape(add->inputs[1 - side]);
    if (matmul != nullptr && !row.empty() && ElementCount(row) == row.back()) {
      return Projection{matmul, add->inputs[1 - side]};
    }
  }
  return std::nullopt;
}

ValueId Project(Editor& editor, const Projection& projection, ValueId rows) {
  const ValueId product = editor.Emit(Op::kMatMul, {rows, projection.matmul->inputs[1]});
  const ValueId bias = projection.bias;
  if (bias == kNoValue) return product;
  return editor.Add(product, editor.Reshape(bias, {editor.shape(bias).back()}));
}

// reshape(matmul(x, w) + bias) => matmul(reshape(x), w) + bias, if it keeps the last axis
// Exporters flatten around a Gemm, and the reshape would keep what follows out of the epilogue.
ValueId ReshapeBeforeProjection(Editor& editor, const Node& node) {
  if (node.op != Op::kReshape) return kNoValue;
  const std::optional<Projection> projection = MatchProjection(editor, node.inputs[0]);
  Shape shape = editor.shape(node.output());
  if (!projection || shape.size() < 2 || shape.back() != editor.shape(node.inputs[0]).back() ||
      shape.back().lower_bound() == 0) {
    return kNoValue;
  }
  // A matmul reads a strided view as it is, where a reshape may have to copy it.
  const ValueId x = projection->matmul->inputs[0];
  const Node* view = editor.Producer(x);
  if (view != nullptr && IsView(view->op) && view->op != Op::kReshape) return kNoValue;
  shape.back() = editor.shape(x).back();
  return Project(editor, *projection, editor.Reshape(x, shape));
}

// transpose(matmul(x, w) + bias) => matmul(transpose(x), w) + bias, if it keeps the last axis
ValueId TransposeBeforeProjection(Editor& editor, const Node& node) {
  if (node.op != Op::kTranspose) return kNoValue;
  const std::optional<Projection> projection = MatchProjection(editor, node.inputs[0]);
  const Ints& perm = node.attributes.GetInts("perm");
  if (!projection || perm.back() + 1 != std::ssize(perm)) return kNoValue;
  return Project(editor, *projection, editor.Transpose(projection->matmul->inputs[0], perm));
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
      KeepRowsWhole,
      SliceOnePart,
      FlattenConcat,
      GatherToSlice,
      AbsorbPad,
      ReshapeBeforeProjection,
      TransposeBeforeProjection,
  });
}

}  // namespace thimble
