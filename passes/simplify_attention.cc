#include "passes/simplify_attention.h"

#include <cmath>
#include <optional>
#include <ranges>
#include <vector>

#include "passes/editor.h"
#include "passes/match.h"
#include "passes/simplify_rules.h"
#include "passes/views.h"

namespace thimble {
namespace {

// attention(views(q * a), views(k * b), v){scale} => attention(views(q), views(k), v){scale * a *
// b}
ValueId AbsorbScale(Editor& editor, const Node& node) {
  // Simplify leaves fewer views than this in a row, in all but contrived graphs.
  constexpr size_t kMaxViews = 8;
  if (node.op != Op::kAttention) return kNoValue;
  for (const int side : {0, 1}) {
    std::vector<const Node*> views;
    ValueId x = node.inputs[side];
    while (views.size() < kMaxViews && editor.UseCount(x) == 1) {
      const Node* view = editor.Producer(x);
      if (view == nullptr || !IsView(view->op)) break;
      views.push_back(view);
      x = view->inputs[0];
    }
    const std::optional<WithScalar> scaled = MatchScaled(editor, x);
    if (!scaled || scaled->scalar < 0 || editor.UseCount(x) != 1) continue;
    const double scale = node.attributes.GetFloat("scale") * scaled->scalar;
    if (!std::isnormal(static_cast<float>(scale))) continue;

    std::vector<ValueId> inputs = node.inputs;
    inputs[side] = scaled->value;
    for (const Node* view : views | std::views::reverse) {
      inputs[side] = editor.Emit(view->op, {inputs[side]}, view->attributes);
    }
    Attributes attributes = node.attributes;
    attributes.Set("scale", scale);
    return editor.Emit(Op::kAttention, inputs, attributes);
  }
  return kNoValue;
}

// If each head of `x` [B, T, H, D] is repeated by transpose?(reshape?(broadcast)), builds `x` with
// each just once. Otherwise kNoValue.
ValueId WithoutRepeats(Editor& editor, ValueId x) {
  Ints perm = Axes(4);
  if (const Node* transpose = editor.Producer(x, Op::kTranspose)) {
    perm = transpose->attributes.GetInts("perm");
    x = transpose->inputs[0];
  }
  Shape shape = editor.shape(x);
  Dim& heads = shape[perm[2]];
  const Dim per_head = ElementCount(absl::MakeSpan(shape).subspan(perm[2] + 1));
  if (const Node* reshape = editor.Producer(x, Op::kReshape)) x = reshape->inputs[0];
  const Node* broadcast = editor.Producer(x, Op::kBroadcast);
  if (broadcast == nullptr || !heads.is_static() || per_head == 0) return kNoValue;

  const ValueId source = broadcast->inputs[0];
  Shape repeated = editor.shape(x);
  for (int axis = 0; axis < editor.rank(source); ++axis) {
    const Dim repeats = repeated[axis];
    if (editor.shape(source)[axis] != 1 || !repeats.is_static() || repeats.value() < 2 ||
        heads.value() % repeats.value() != 0 ||
        ElementCount(absl::MakeSpan(repeated).subspan(axis + 1)) != per_head) {
      continue;
    }
    repeated[axis] = 1;
    heads = heads.value() / repeats.value();
    return editor.Transpose(editor.Reshape(editor.Broadcast(source, repeated), shape), perm);
  }
  return kNoValue;
}

// attention(q, repeat_heads(k), repeat_heads(v)) => attention(q, k, v)
ValueId AbsorbRepeatedHeads(Editor& editor, const Node& node) {
  if (node.op != Op::kAttention) return kNoValue;
  std::vector<ValueId> inputs = node.inputs;
  for (const int side : {1, 2}) {
    inputs[side] = WithoutRepeats(editor, inputs[side]);
    if (inputs[side] == kNoValue) return kNoValue;
  }
  if (editor.shape(inputs[1])[2] != editor.shape(inputs[2])[2]) return kNoValue;
  return editor.Emit(Op::kAttention, inputs, node.attributes);
}

// attention(q, k, v, broadcast(mask)) => attention(q, k, v, mask), and without a mask of zeros
ValueId ShrinkMask(Editor& editor, const Node& node) {
  if (node.op != Op::kAttention || node.inputs.size() < 4) return kNoValue;
  std::vector<ValueId> inputs = node.inputs;
  const Node* broadcast = editor.Producer(inputs[3], Op::kBroadcast);
  if (MatchScalar(editor, inputs[3]) == 0) {
    inputs.pop_back();
  } else if (broadcast != nullptr) {
    inputs[3] = editor.ExpandRank(broadcast->inputs[0], 4);
  } else {
    return kNoValue;
  }
  return editor.Emit(Op::kAttention, inputs, node.attributes);
}

}  // namespace

absl::StatusOr<bool> SimplifyAttention(Graph& graph) {
  // A scale between two transposes kept them apart.
  return Editor(graph).Run(
      {AbsorbScale, MergeTransposes, MergeReshapes, AbsorbRepeatedHeads, ShrinkMask});
}

}  // namespace thimble
