#include "passes/hoist_slices.h"

#include <optional>
#include <utility>
#include <vector>

#include "passes/editor.h"

namespace thimble {
namespace {

// A slice that cuts just one axis.
struct Cut {
  int axis;
  Dim start;
  Dim size;
  int64_t step;
};

// Matches a slice that keeps one position, or at most half, of one axis other than the last.
std::optional<Cut> MatchCut(const Editor& editor, const Node& node) {
  if (node.op != Op::kSlice) return std::nullopt;
  const Shape& from = editor.shape(node.inputs[0]);
  const Shape& sizes = editor.shape(node.output());
  const Ints& steps = node.attributes.GetInts("steps");
  std::optional<Cut> cut;
  for (int axis = 0; axis < std::ssize(from); ++axis) {
    if (sizes[axis] == from[axis] && steps[axis] == 1) continue;
    const bool is_small = sizes[axis] == 1 || ProvablyAtMost(2 * sizes[axis], from[axis]);
    if (cut || !is_small || from[axis] == 1 || axis + 1 == std::ssize(from)) return std::nullopt;
    cut = {axis, node.attributes.GetDims("starts")[axis], sizes[axis], steps[axis]};
  }
  return cut;
}

// The same cut of `axis` of `x`, unless `x` is broadcast along it.
ValueId CutOperand(Editor& editor, ValueId x, int axis, const Cut& cut) {
  if (editor.rank(x) == 0 || editor.shape(x)[axis] == 1) return x;
  return editor.SliceAxis(x, axis, cut.start, cut.size, cut.step);
}

// slice(reshape(x)) => reshape(slice(x)), if the cut axis passes through the reshape whole
ValueId HoistPastReshape(Editor& editor, const Node& reshape, const Cut& cut, const Shape& result) {
  const ValueId x = reshape.inputs[0];
  const absl::Span<const Dim> from = editor.shape(x);
  const absl::Span<const Dim> to = editor.shape(reshape.output());
  if (ElementCount(to) == 0 || ElementCount(from) != ElementCount(to)) return kNoValue;
  for (int axis = 0; axis + 1 < std::ssize(from); ++axis) {
    if (from[axis] == to[cut.axis] &&
        ElementCount(from.first(axis)) == ElementCount(to.first(cut.axis))) {
      return editor.Reshape(CutOperand(editor, x, axis, cut), result);
    }
  }
  return kNoValue;
}

// slice(op(x, y)) => op(slice(x), slice(y))
ValueId HoistSlice(Editor& editor, const Node& node) {
  const std::optional<Cut> cut = MatchCut(editor, node);
  if (!cut || editor.IsConstant(node.output()) || editor.UseCount(node.inputs[0]) != 1) {
    return kNoValue;
  }
  const Node* producer = editor.Producer(node.inputs[0]);
  if (producer == nullptr) return kNoValue;
  std::vector<ValueId> inputs = producer->inputs;
  switch (producer->op) {
    case Op::kMap:
    case Op::kSoftmax:
    case Op::kNorm:
      for (ValueId& x : inputs) x = CutOperand(editor, x, cut->axis, *cut);
      break;
    case Op::kMatMul:
      if (editor.rank(inputs[1]) != 2) return kNoValue;
      inputs[0] = CutOperand(editor, inputs[0], cut->axis, *cut);
      break;
    case Op::kAttention:
      if (cut->axis != 1) return kNoValue;
      inputs[0] = CutOperand(editor, inputs[0], 1, *cut);
      if (inputs.size() > 3) inputs[3] = CutOperand(editor, inputs[3], 2, *cut);
      break;
    case Op::kReshape:
      return HoistPastReshape(editor, *producer, *cut, editor.shape(node.output()));
    default:
      return kNoValue;
  }
  return editor.Emit(producer->op, std::move(inputs), producer->attributes);
}

// a = slice(x), b = slice(x) => a, so that the two sides of a residual meet again
ValueId ShareSlice(Editor& editor, const Node& node) {
  // Searching the users of every slice of a popular value would be quadratic.
  constexpr int kMaxUsers = 8;
  if (node.op != Op::kSlice || editor.UseCount(node.inputs[0]) > kMaxUsers) return kNoValue;
  for (const NodeId id : editor.Users(node.inputs[0])) {
    const Node* twin = editor.Producer(editor.graph().node(id).output(), Op::kSlice);
    if (twin != nullptr && twin != &node && twin->attributes == node.attributes) {
      return twin->output();
    }
  }
  return kNoValue;
}

}  // namespace

absl::StatusOr<bool> HoistSlices(Graph& graph) {
  return Editor(graph).Run({ShareSlice, HoistSlice});
}

}  // namespace thimble
