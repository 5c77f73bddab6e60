#include "passes/train/pool_first.h"

#include <optional>

#include "passes/editor.h"
#include "passes/match.h"

namespace thimble {
namespace {

// Whether every window holds an element. One of padding alone gives -infinity, ReLU or not.
bool WindowsReachTheData(const Editor& editor, const Node& pool) {
  const Window window = Window::From(pool.attributes, pool.attributes.GetInts("window"));
  const int first = pool.attributes.GetFlag("channels_last") ? 1 : 2;
  for (int i = 0; i < window.rank(); ++i) {
    if (window.low[i] == 0 && window.high[i] == 0) continue;
    if (window.dilations[i] != 1 || !ProvablyAtMost(1, editor.shape(pool.inputs[0])[first + i]) ||
        !ProvablyAtMost(Max(window.low[i], window.high[i]) + 1, window.size[i])) {
      return false;
    }
  }
  return true;
}

// max_pool(max(x, number)) => max(max_pool(x), number)
ValueId SwapWithRelu(Editor& editor, const Node& node) {
  if (node.op != Op::kPool || node.attributes.GetString("kind") != "max" ||
      editor.UseCount(node.inputs[0]) != 1 || !WindowsReachTheData(editor, node)) {
    return kNoValue;
  }
  const std::optional<WithScalar> relu = MatchWithScalar(editor, node.inputs[0], ScalarOp::kMax);
  if (!relu) return kNoValue;
  const ValueId pooled = editor.Emit(Op::kPool, {relu->value}, node.attributes);
  return editor.Map(ScalarOp::kMax, {pooled, editor.ScalarLike(pooled, relu->scalar)});
}

}  // namespace

absl::StatusOr<bool> PoolBeforeRelu(Graph& graph) { return Editor(graph).Run({SwapWithRelu}); }

}  // namespace thimble
