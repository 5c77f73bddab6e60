#include "passes/choose_layout.h"

#include <algorithm>
#include <optional>
#include <set>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "ir/status.h"
#include "passes/editor.h"
#include "passes/simplify_rules.h"
#include "passes/views.h"

namespace thimble {
namespace {

bool IsWindowed(const Node& node) { return node.op == Op::kConv || node.op == Op::kPool; }

// A scalar broadcasts in any layout.
ValueId TransposeOperand(Editor& editor, ValueId x, const Ints& perm) {
  return editor.rank(x) == 0 ? x : editor.Transpose(x, perm);
}

// conv(x, w) => transpose(conv{channels_last}(transpose(x), w)), and alike for pool
ValueId MakeChannelsLast(Editor& editor, const Node& node) {
  if (!IsWindowed(node) || node.attributes.GetFlag("channels_last") ||
      editor.IsConstant(node.output())) {
    return kNoValue;
  }
  const int rank = editor.rank(node.output());
  std::vector<ValueId> inputs = node.inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool is_filter =
        node.op == Op::kConv && i > 0 && i < (HasNarrowWeights(node.attributes) ? 4 : 2);
    if (!is_filter) inputs[i] = TransposeOperand(editor, inputs[i], ToChannelsLast(rank));
  }
  Attributes attributes = node.attributes;
  attributes.Set("channels_last", int64_t{1});
  return editor.Transpose(editor.Emit(node.op, inputs, attributes), ToChannelsFirst(rank));
}

// How many of the first inputs of `node` share the axes of its result. 0 if it cannot be permuted.
size_t PermutableInputs(const Editor& editor, const Node& node) {
  switch (node.op) {
    case Op::kMap:
    case Op::kConcat:
      return node.inputs.size();
    case Op::kBroadcast:
    case Op::kSlice:
    case Op::kPad:
    case Op::kReduce:
    case Op::kScan:
      return 1;
    case Op::kGather:
      return node.inputs.size() == 2 && editor.rank(node.inputs[1]) == 1 ? 1 : 0;
    default:
      return 0;
  }
}

// The attributes of a permutable node for inputs that have not been transposed by `perm` yet.
Attributes BeforeTranspose(const Attributes& attributes, const Ints& perm) {
  const Ints inverse = InversePermutation(perm);
  Attributes result = attributes;
  for (const auto& [key, value] : attributes) {
    if (key == "axis") {
      result.Set(key, perm[attributes.GetInt(key)]);
    } else if (key == "axes") {
      Ints axes = Permute(perm, attributes.GetInts(key));
      std::ranges::sort(axes);
      result.Set(key, axes);
    } else if (KindOf(value) == AttributeKind::kDims) {
      result.Set(key, Permute(attributes.GetDims(key), inverse));
    } else if (KindOf(value) == AttributeKind::kInts) {
      result.Set(key, Permute(attributes.GetInts(key), inverse));
    }
  }
  return result;
}

// Pushes down the transposes that lead out of channels-last. Others stay where the model put them:
// a map or a concat reads through one for free, and further down it may cost a copy.
class TransposeSinker {
 public:
  explicit TransposeSinker(const Graph& graph) {
    for (const Node& node : graph.nodes()) {
      if (IsWindowed(node)) exits_.insert(ToChannelsFirst(graph.type(node.output()).rank()));
    }
  }

  ValueId Sink(Editor& editor, const Node& node) {
    if (editor.IsConstant(node.output()) || settled_.contains(node.output())) return kNoValue;
    if (node.op == Op::kTranspose) {
      const ValueId merged = MergeTransposes(editor, node);
      if (Match(editor, node.inputs[0]) != nullptr) moving_.insert(merged);
      return merged;
    }
    return node.op == Op::kReshape ? SinkPastReshape(editor, node) : SinkPastOp(editor, node);
  }

 private:
  // The producer of `x` if it is a transpose to push down.
  const Node* Match(const Editor& editor, ValueId x) const {
    const Node* node = editor.Producer(x, Op::kTranspose);
    if (node == nullptr || editor.IsConstant(x)) return nullptr;
    return moving_.contains(x) || exits_.contains(node->attributes.GetInts("perm")) ? node
                                                                                    : nullptr;
  }

  ValueId Finish(Editor& editor, ValueId moved, const Ints& perm) {
    settled_.insert(moved);
    return *moving_.insert(editor.Transpose(moved, perm)).first;
  }

  // op(transpose(x), y) => transpose(op(x, inverse_transpose(y)))
  ValueId SinkPastOp(Editor& editor, const Node& node) {
    std::vector<ValueId> inputs = node.inputs;
    const absl::Span<ValueId> permutable(inputs.data(), PermutableInputs(editor, node));
    const auto leader = std::ranges::find_if(permutable, [&](ValueId x) {
      // An operand that is broadcast does not decide the layout of a larger one.
      return Match(editor, x) != nullptr &&
             (node.op != Op::kMap || editor.shape(x) == editor.shape(node.output()));
    });
    if (leader == permutable.end()) return kNoValue;
    const Ints& perm = Match(editor, *leader)->attributes.GetInts("perm");
    for (ValueId& x : permutable) x = TransposeOperand(editor, x, InversePermutation(perm));
    return Finish(editor, editor.Emit(node.op, inputs, BeforeTranspose(node.attributes, perm)),
                  perm);
  }

  // reshape(transpose(x)) => transpose(reshape(x)), with a transpose of just the merged axes first
  ValueId SinkPastReshape(Editor& editor, const Node& node) {
    const Node* transpose = Match(editor, node.inputs[0]);
    if (transpose == nullptr) return kNoValue;
    const ValueId x = transpose->inputs[0];
    const std::optional<Regrouping> regrouped = Regroup(
        editor.shape(x), transpose->attributes.GetInts("perm"), editor.shape(node.output()));
    if (!regrouped) return kNoValue;
    return Finish(editor, editor.Reshape(editor.Transpose(x, regrouped->inner), regrouped->shape),
                  regrouped->outer);
  }

  std::set<Ints> exits_;
  absl::flat_hash_set<ValueId> moving_;
  // A node moves once, or two operands in different layouts would pull it back and forth.
  absl::flat_hash_set<ValueId> settled_;
};

}  // namespace

absl::StatusOr<bool> ChooseLayout(Graph& graph, const Target& target) {
  if (!target.PrefersChannelsLast()) return false;
  ASSIGN_OR_RETURN(const bool changed, Editor(graph).Run({MakeChannelsLast}, Editor::Reach::kAll));
  if (!changed) return false;
  TransposeSinker sinker(graph);
  const auto sink = [&](Editor& editor, const Node& node) { return sinker.Sink(editor, node); };
  RETURN_IF_ERROR(Editor(graph).Run({sink}).status());
  return true;
}

}  // namespace thimble
