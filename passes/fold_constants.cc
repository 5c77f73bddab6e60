#include "passes/fold_constants.h"

#include <utility>
#include <vector>

#include "ir/eval/evaluator.h"
#include "passes/editor.h"

namespace thimble {
namespace {

// op(literals...) => literal
ValueId FoldLiterals(Editor& editor, const Node& node) {
  if (node.op == Op::kConstant) return kNoValue;
  const Dim count = ElementCount(editor.shape(node.output()));
  if (!editor.IsConstant(node.output()) || count.value() > kMaxSmallElements) return kNoValue;
  std::vector<Tensor> inputs;
  for (const ValueId input : node.inputs) {
    const Node* leaf = editor.Producer(input, Op::kConstant);
    if (leaf == nullptr || !leaf->attributes.GetConstant("value").is_literal()) return kNoValue;
    const Tensor* value = editor.Peek(input);
    if (value == nullptr) return kNoValue;
    inputs.push_back(*value);
  }
  absl::StatusOr<Tensor> result = EvaluateOp(node.op, node.attributes, inputs);
  return result.ok() ? editor.Literal(*std::move(result)) : editor.Fail(result.status());
}

}  // namespace

absl::StatusOr<bool> FoldConstants(Graph& graph) { return Editor(graph).Run({FoldLiterals}); }

}  // namespace thimble
