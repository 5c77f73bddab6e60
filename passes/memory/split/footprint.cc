#include "passes/memory/split/footprint.h"

#include <algorithm>

namespace thimble::split {

Footprint::Footprint(const Graph& graph, const DimValues& bounds)
    : graph_(graph), bounds_(bounds), entries_(graph.value_count()) {
  for (size_t i = 0; i < entries_.size(); ++i) {
    const auto x = static_cast<ValueId>(i);
    Entry& entry = entries_[i];
    entry.shape = Evaluate(graph.shape(x), bounds);
    // Bounds that no machine could hold must not overflow the sums.
    const int64_t count = std::clamp<int64_t>(ElementCount(entry.shape), 0, kMaxElements);
    entry.bytes = ByteSize(graph.type(x).dtype, count);
    entry.owner = x;
    entry.is_port = graph.producer(x) == nullptr;
  }
  for (const Node& node : graph.nodes()) {
    if (IsView(node.op) && !graph.value(node.output()).is_constant) {
      entries_[Index(node.output())].owner = owner(node.inputs[0]);
    }
  }
  // An output takes over the memory that it is a mere reshape of.
  for (const Port& output : graph.outputs) {
    ValueId x = output.value;
    while (x != owner(x) && graph.producer(x)->op == Op::kReshape) x = graph.producer(x)->inputs[0];
    if (x == owner(x) && !graph.value(x).is_constant) entries_[Index(x)].is_port = true;
  }
}

int64_t Footprint::HeldBytes(ValueId x) const {
  const Entry& entry = entries_[Index(owner(x))];
  return entry.is_port ? 0 : entry.bytes;
}

bool Footprint::GathersRows(const Node& node) const {
  return node.op == Op::kGather && node.inputs.size() == 2 && node.attributes.GetInt("axis") == 0 &&
         graph_.value(node.inputs[0]).is_constant;
}

int64_t Footprint::OperandBytes(const Node& node, size_t input) const {
  const ValueId x = node.inputs[input];
  if (input == 0 && GathersRows(node)) return 0;
  // A concat is one step for each part.
  for (size_t i = 0; i < input && node.op != Op::kConcat; ++i) {
    if (owner(node.inputs[i]) == owner(x)) return 0;
  }
  // These read a broadcast constant through zero strides, or spread it out in their result.
  if (graph_.value(x).is_constant && graph_.producer(x)->op == Op::kBroadcast &&
      (node.op == Op::kMap || node.op == Op::kConcat || node.op == Op::kPad ||
       (node.op == Op::kScatter && input == 0))) {
    return bytes(graph_.producer(x)->inputs[0]);
  }
  return HeldBytes(x);
}

int64_t Footprint::StepBytes(const Node& node) const {
  if (IsView(node.op) || graph_.value(node.output()).is_constant) return 0;
  int64_t operands = 0;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const int64_t held = OperandBytes(node, i);
    operands = node.op == Op::kConcat ? std::max(operands, held) : operands + held;
  }
  return operands + HeldBytes(node.output());
}

}  // namespace thimble::split
