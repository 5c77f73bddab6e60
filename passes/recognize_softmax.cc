#include "passes/recognize_softmax.h"

#include "passes/editor.h"
#include "passes/match.h"

namespace thimble {
namespace {

// e / sum(e), where e = exp(x - max(x)) => softmax(x)
ValueId ReplaceSoftmax(Editor& editor, const Node& node) {
  if (ScalarOpOf(node) != ScalarOp::kDiv) return kNoValue;
  const Node* exp = MatchMap(editor, node.inputs[0], ScalarOp::kExp);
  const Node* sum = MatchReduce(editor, node.inputs[1], "sum");
  if (exp == nullptr || sum == nullptr || sum->inputs[0] != exp->output()) return kNoValue;
  const Node* shift = MatchMap(editor, exp->inputs[0], ScalarOp::kSub);
  const Node* max = shift != nullptr ? MatchReduce(editor, shift->inputs[1], "max") : nullptr;
  if (max == nullptr || max->inputs[0] != shift->inputs[0]) return kNoValue;
  const Ints& axes = sum->attributes.GetInts("axes");
  if (axes.size() != 1 || axes != max->attributes.GetInts("axes")) return kNoValue;
  return editor.Softmax(shift->inputs[0], axes[0]);
}

}  // namespace

absl::StatusOr<bool> RecognizeSoftmax(Graph& graph) { return Editor(graph).Run({ReplaceSoftmax}); }

}  // namespace thimble
