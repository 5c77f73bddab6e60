#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "passes/simplify_rules.h"
#include "passes/views.h"

namespace thimble {
namespace {

// Rules do not search or build longer concats, which would make a chain of them quadratic.
constexpr size_t kMaxParts = 64;

// The producer of the input of `node`, if `node` is an `outer` and that producer an `inner`.
const Node* MatchPair(const Editor& editor, const Node& node, Op outer, Op inner) {
  return node.op == outer ? editor.Producer(node.inputs[0], inner) : nullptr;
}

bool AllAre(const Ints& numbers, int64_t number) {
  return std::ranges::count(numbers, number) == std::ssize(numbers);
}

// Whether a node whose result has the type of its first input also has its elements.
bool IsIdleIfSameType(const Node& node) {
  const Attributes& attributes = node.attributes;
  switch (node.op) {
    case Op::kReshape:
    case Op::kBroadcast:
    case Op::kPad:
    case Op::kConcat:
      return true;
    case Op::kSlice:
      return AllAre(attributes.GetInts("steps"), 1);
    case Op::kTranspose:
      return std::ranges::is_sorted(attributes.GetInts("perm"));
    case Op::kReduce:
      return !attributes.GetString("kind").starts_with("arg");
    case Op::kPool:
      return AllAre(attributes.GetInts("window"), 1) && AllAre(attributes.GetInts("strides"), 1) &&
             !attributes.Has("epilogue");
    default:
      return false;
  }
}

}  // namespace

// a reshape to the same shape, a reduce over axes of size 1, and the like => x
ValueId DropIdleMovement(Editor& editor, const Node& node) {
  const bool idle =
      IsIdleIfSameType(node) && editor.type(node.inputs[0]) == editor.type(node.output());
  return idle ? node.inputs[0] : kNoValue;
}

// reshape(reshape(x)) => reshape(x)
ValueId MergeReshapes(Editor& editor, const Node& node) {
  const Node* inner = MatchPair(editor, node, Op::kReshape, Op::kReshape);
  if (inner == nullptr) return kNoValue;
  return editor.Reshape(inner->inputs[0], editor.shape(node.output()));
}

// transpose(transpose(x)) => transpose(x)
ValueId MergeTransposes(Editor& editor, const Node& node) {
  const Node* inner = MatchPair(editor, node, Op::kTranspose, Op::kTranspose);
  if (inner == nullptr) return kNoValue;
  return editor.Transpose(inner->inputs[0], Permute(inner->attributes.GetInts("perm"),
                                                    node.attributes.GetInts("perm")));
}

// broadcast(broadcast(x)) => broadcast(x), and any view of broadcast(one element) => a broadcast
ValueId MergeBroadcasts(Editor& editor, const Node& node) {
  const Node* inner = IsView(node.op) ? editor.Producer(node.inputs[0], Op::kBroadcast) : nullptr;
  if (inner == nullptr) return kNoValue;
  const ValueId x = inner->inputs[0];
  const Shape& shape = editor.shape(node.output());
  if (node.op == Op::kBroadcast) return editor.Broadcast(x, shape);
  if (ElementCount(editor.shape(x)) != 1) return kNoValue;
  return editor.Broadcast(editor.Reshape(x, {}), shape);
}

// slice(slice(x)) => slice(x)
ValueId MergeSlices(Editor& editor, const Node& node) {
  const Node* inner = MatchPair(editor, node, Op::kSlice, Op::kSlice);
  if (inner == nullptr) return kNoValue;
  Shape starts = inner->attributes.GetDims("starts");
  Ints steps = inner->attributes.GetInts("steps");
  for (size_t i = 0; i < steps.size(); ++i) {
    starts[i] = starts[i] + node.attributes.GetDims("starts")[i] * steps[i];
    if (__builtin_mul_overflow(steps[i], node.attributes.GetInts("steps")[i], &steps[i])) {
      return kNoValue;
    }
  }
  return editor.Slice(inner->inputs[0], starts, editor.shape(node.output()), steps);
}

// transpose(x) that moves only axes of size 1 => reshape(x)
ValueId TransposeToReshape(Editor& editor, const Node& node) {
  if (node.op != Op::kTranspose) return kNoValue;
  const ValueId x = node.inputs[0];
  if (!MovesOnlyUnitAxes(editor.shape(x), node.attributes.GetInts("perm"))) return kNoValue;
  return editor.Reshape(x, editor.shape(node.output()));
}

// reshape(transpose(x)) => transpose(reshape(x)) if it merges only axes that are neighbours in x
// With all transposes on one side of the reshapes, a mixed chain merges into one of each.
ValueId ReshapeBeforeTranspose(Editor& editor, const Node& node) {
  const Node* inner = MatchPair(editor, node, Op::kReshape, Op::kTranspose);
  if (inner == nullptr) return kNoValue;
  const ValueId x = inner->inputs[0];
  const std::optional<Regrouping> regrouped =
      Regroup(editor.shape(x), inner->attributes.GetInts("perm"), editor.shape(node.output()));
  if (!regrouped || !std::ranges::is_sorted(regrouped->inner)) return kNoValue;
  return editor.Transpose(editor.Reshape(x, regrouped->shape), regrouped->outer);
}

// transpose(reshape(transpose(x))) that takes the last axis away and back => the same, leaving it
// The reshape has to copy either way, and whole rows are much cheaper to move than single elements.
ValueId KeepRowsWhole(Editor& editor, const Node& node) {
  const Node* reshape = MatchPair(editor, node, Op::kTranspose, Op::kReshape);
  if (reshape == nullptr || editor.UseCount(reshape->output()) != 1) return kNoValue;
  const Node* first = MatchPair(editor, *reshape, Op::kReshape, Op::kTranspose);
  if (first == nullptr) return kNoValue;
  const ValueId x = first->inputs[0];
  const std::optional<Regrouping> regrouped =
      Regroup(editor.shape(x), first->attributes.GetInts("perm"), editor.shape(reshape->output()));
  if (!regrouped) return kNoValue;
  const Ints last = Permute(regrouped->outer, node.attributes.GetInts("perm"));
  if (last.back() + 1 != std::ssize(last)) return kNoValue;
  return editor.Transpose(editor.Reshape(editor.Transpose(x, regrouped->inner), regrouped->shape),
                          last);
}

// slice(concat(a, b)) => slice(b) if it lies within b
ValueId SliceOnePart(Editor& editor, const Node& node) {
  const Node* concat = MatchPair(editor, node, Op::kSlice, Op::kConcat);
  if (concat == nullptr || concat->inputs.size() > kMaxParts) return kNoValue;
  const int64_t axis = concat->attributes.GetInt("axis");
  const Shape& sizes = editor.shape(node.output());
  const Ints& steps = node.attributes.GetInts("steps");
  if (steps[axis] != 1) return kNoValue;
  Shape starts = node.attributes.GetDims("starts");
  for (const ValueId part : concat->inputs) {
    const Dim& size = editor.shape(part)[axis];
    if (ProvablyAtMost(0, starts[axis]) && ProvablyAtMost(starts[axis] + sizes[axis], size)) {
      return editor.Slice(part, starts, sizes, steps);
    }
    starts[axis] = starts[axis] - size;
  }
  return kNoValue;
}

// concat(a, empty, concat(b, c)) => concat(a, b, c)
ValueId FlattenConcat(Editor& editor, const Node& node) {
  if (node.op != Op::kConcat) return kNoValue;
  const int64_t axis = node.attributes.GetInt("axis");
  std::vector<ValueId> parts;
  for (const ValueId part : node.inputs) {
    const Node* inner = editor.Producer(part, Op::kConcat);
    if (inner != nullptr && inner->attributes == node.attributes && editor.UseCount(part) == 1 &&
        editor.IsConstant(part) == editor.IsConstant(node.output()) &&
        inner->inputs.size() + node.inputs.size() <= kMaxParts) {
      parts.insert(parts.end(), inner->inputs.begin(), inner->inputs.end());
    } else if (editor.shape(part)[axis] != 0) {
      parts.push_back(part);
    }
  }
  if (parts.empty() || parts == node.inputs) return kNoValue;
  return editor.Concat(std::move(parts), axis);
}

// gather(x, evenly spaced constants) => reshape(slice(x))
ValueId GatherToSlice(Editor& editor, const Node& node) {
  if (node.op != Op::kGather || node.inputs.size() != 2) return kNoValue;
  const ValueId x = node.inputs[0];
  // A constant is gathered just once, which is no reason to tie the graph to the indices.
  if (editor.IsConstant(x)) return kNoValue;
  const Tensor* tensor = editor.Peek(node.inputs[1]);
  if (tensor == nullptr || tensor->size() == 0) return kNoValue;
  const absl::Span<const int64_t> indices = tensor->values<int64_t>();
  const auto [low, high] = std::ranges::minmax(indices);
  if ((low < 0) != (high < 0) || low < -kMaxElements || high > kMaxElements) return kNoValue;
  const int64_t step = indices.size() > 1 ? indices[1] - indices[0] : 1;
  const auto is_uneven = [&](int64_t a, int64_t b) { return b - a != step; };
  if (step == 0 || std::ranges::adjacent_find(indices, is_uneven) != indices.end()) return kNoValue;

  const int64_t axis = node.attributes.GetInt("axis");
  const Dim& size = editor.shape(x)[axis];
  const int64_t needed = low < 0 ? -low : high + 1;
  // An index that is out of range stays an error: the gather's own, or a failed requirement.
  if (size.upper_bound() < needed) return kNoValue;
  editor.RequireAtMost(needed, size);
  const Dim start = low < 0 ? size + indices[0] : Dim(indices[0]);
  return editor.Reshape(editor.SliceAxis(x, axis, start, tensor->size(), step),
                        editor.shape(node.output()));
}

}  // namespace thimble
