#include "passes/match.h"
#include "passes/train/rules.h"
#include "passes/views.h"

namespace thimble {
namespace {

const Node* MapBehind(const Graph& graph, ValueId x, ScalarOp op) {
  const Node* node = graph.producer(x);
  return node != nullptr && ScalarOpOf(*node) == op ? node : nullptr;
}

// mean(c * c), where c = x - mean(x). The term that would go through the inner mean is a multiple
// of sum(c), which is 0, and leaving it out saves a batch norm one sweep.
bool VarianceGradient(Backward& b, const Node& node, ValueId dy) {
  const Graph& graph = b.graph();
  if (node.op != Op::kReduce || node.attributes.GetString("kind") != "mean") return false;
  const Node* square = MapBehind(graph, node.inputs[0], ScalarOp::kMul);
  if (square == nullptr || square->inputs[0] != square->inputs[1]) return false;
  const Node* centered = MapBehind(graph, square->inputs[0], ScalarOp::kSub);
  if (centered == nullptr) return false;
  const ValueId x = centered->inputs[0];
  const Node* mean = graph.producer(centered->inputs[1]);
  if (mean == nullptr || mean->op != Op::kReduce || mean->inputs[0] != x ||
      mean->attributes != node.attributes) {
    return false;
  }
  b.Give(x, b.Mul(centered->output(), b.Times(ShareOfMean(b, node, dy), 2)));
  return true;
}

// select(is_nan(p), 0, p), where p = softmax(x), as exporters guard rows that are masked
// throughout. Such a row gets no gradient, where p itself would give it NaN.
bool GuardedSoftmaxGradient(Backward& b, const Node& node, ValueId dy) {
  const Graph& graph = b.graph();
  if (ScalarOpOf(node) != ScalarOp::kSelect || b.Wants(node.inputs[1])) return false;
  const Node* test = MapBehind(graph, node.inputs[0], ScalarOp::kIsNan);
  const Node* softmax = graph.producer(node.inputs[2]);
  if (test == nullptr || softmax == nullptr || softmax->op != Op::kSoftmax ||
      test->inputs[0] != softmax->output() || b.type(node.output()) != b.type(softmax->output())) {
    return false;
  }
  const Node* fill = graph.producer(SourceOf(graph, node.inputs[1]));
  if (fill == nullptr || fill->op != Op::kConstant) return false;
  const Constant& value = fill->attributes.GetConstant("value");
  if (!value.is_literal() || ElementCount(value.shape()) != 1 ||
      value.Load()->GetAsDouble(0) != 0) {
    return false;
  }
  SoftmaxGradient(b, {.op = Op::kSoftmax, .inputs = softmax->inputs, .outputs = node.outputs}, dy);
  return true;
}

// min(max(x, low), high) with fixed limits. Its result tells where x got through, so nothing else
// need be kept.
bool ClampGradient(Backward& b, const Node& node, ValueId dy) {
  if (ScalarOpOf(node) != ScalarOp::kMin || b.Wants(node.inputs[1])) return false;
  const Node* inner = MapBehind(b.graph(), node.inputs[0], ScalarOp::kMax);
  if (inner == nullptr || b.Wants(inner->inputs[1])) return false;
  const ValueId above = b.Map(ScalarOp::kLess, {inner->inputs[1], node.output()});
  const ValueId below = b.Map(ScalarOp::kLess, {node.output(), node.inputs[1]});
  b.Give(inner->inputs[0], b.Where(b.Map(ScalarOp::kAnd, {above, below}), dy));
  return true;
}

}  // namespace

bool IdiomGradient(Backward& b, const Node& node, ValueId dy) {
  return VarianceGradient(b, node, dy) || GuardedSoftmaxGradient(b, node, dy) ||
         ClampGradient(b, node, dy);
}

}  // namespace thimble
