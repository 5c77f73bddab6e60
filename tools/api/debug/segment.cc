#include "tools/api/debug/segment.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "ir/eval/evaluator.h"
#include "ir/status.h"

namespace thimble {
namespace {

std::set<std::string> SymbolsBoundBy(const Node& node) {
  if (!IsControl(node.op) || node.op == Op::kResult) return {};
  return SymbolsOf(node.attributes.GetDims("symbols"));
}

}  // namespace

absl::StatusOr<Tensor> Transposed(const Tensor& tensor, const Ints& perm) {
  if (perm.empty()) return tensor;
  return EvaluateOp(Op::kTranspose, {{"perm", perm}}, {tensor});
}

Cutter::Cutter(const Graph& graph, const RunValues& values)
    : graph_(graph), values_(values), mapped_(graph.value_count(), kNoValue) {
  for (size_t i = 0; i < graph.value_count(); ++i) {
    const auto value = static_cast<ValueId>(i);
    for (const auto& [name, perm] : graph.value(value).names) {
      places_.try_emplace(name, Place{value, perm});
    }
  }
  for (const Port& input : graph.inputs()) {
    input_positions_.emplace(input.value, input_positions_.size());
    symbols_.merge(SymbolsOf(graph.shape(input.value)));
  }
  for (const auto& [symbol, binder] : graph.binders()) symbols_.insert(symbol);
}

Cutter::Place Cutter::Locate(const TensorRef& tensor) const {
  if (tensor.is_output) {
    const auto port = std::ranges::find(graph_.outputs, tensor.name, &Port::name);
    return port == graph_.outputs.end() ? Place() : Place{port->value};
  }
  const auto found = places_.find(tensor.name);
  return found == places_.end() ? Place() : found->second;
}

// A name under which the run has shown this value, or null.
const TensorName* Cutter::KnownName(ValueId value) const {
  if (graph_.value(value).is_constant) return nullptr;
  const TensorType& type = graph_.type(value);
  for (const std::string& symbol : SymbolsOf(type.shape)) {
    if (!values_.dims.contains(symbol)) return nullptr;
  }
  for (const TensorName& name : graph_.value(value).names) {
    const auto found = values_.named.find(name.name);
    if (found == values_.named.end() || found->second.dtype() != type.dtype) continue;
    const Ints shape = Evaluate(type.shape, values_.dims);
    if (found->second.shape() == (name.perm.empty() ? shape : Permute(shape, name.perm))) {
      return &name;
    }
  }
  return nullptr;
}

// It does not stop at values whose sizes mention one of `rebound`.
std::vector<NodeId> Cutter::Reach(ValueId root, int depth,
                                  const std::set<std::string>& rebound) const {
  absl::flat_hash_map<NodeId, int> depths;
  std::vector<std::pair<ValueId, int>> pending = {{root, depth}};
  while (!pending.empty()) {
    auto [value, left] = pending.back();
    pending.pop_back();
    const NodeId id = graph_.value(value).producer;
    if (id == kNoNode) continue;
    const Node& node = graph_.node(id);
    const bool may_stop = value != root && SymbolsBoundBy(node).empty() &&
                          KnownName(value) != nullptr &&
                          std::ranges::none_of(SymbolsOf(graph_.shape(value)),
                                               [&](const auto& s) { return rebound.contains(s); });
    if (may_stop && left-- == 0) continue;
    const auto [known, is_new] = depths.try_emplace(id, left);
    if (!is_new && known->second >= left) continue;
    known->second = left;
    for (const ValueId input : node.inputs) pending.emplace_back(input, left);
    for (const ValueId binder : graph_.BindersOf(node)) {
      if (!std::ranges::all_of(SymbolsBoundBy(*graph_.producer(binder)),
                               [&](const auto& s) { return values_.dims.contains(s); })) {
        pending.emplace_back(binder, left);
      }
    }
  }
  std::vector<NodeId> nodes;
  nodes.reserve(depths.size());
  for (const auto& [id, left] : depths) nodes.push_back(id);
  std::ranges::sort(nodes);
  return nodes;
}

// A symbol that a node of the cut binds cannot also be a size of one of its inputs.
std::vector<NodeId> Cutter::Select(ValueId root, int depth) const {
  std::set<std::string> rebound;
  while (true) {
    std::vector<NodeId> nodes = Reach(root, depth, rebound);
    const size_t before = rebound.size();
    for (const NodeId id : nodes) rebound.merge(SymbolsBoundBy(graph_.node(id)));
    if (rebound.size() == before) return nodes;
  }
}

absl::Status Cutter::AddLeaf(ValueId value, Problem& problem) {
  std::string name;
  if (const auto input = input_positions_.find(value); input != input_positions_.end()) {
    name = graph_.inputs()[input->second].name;
    problem.inputs.push_back(values_.inputs[input->second]);
  } else {
    const TensorName& known = *KnownName(value);
    name = known.name;
    ASSIGN_OR_RETURN(problem.inputs.emplace_back(),
                     Transposed(values_.named.at(name), InversePermutation(known.perm)));
  }
  mapped_[Index(value)] = problem.graph.AddInput(std::move(name), graph_.type(value));
  return absl::OkStatus();
}

// Each symbol that nothing else gives a value comes in as the size of an empty input.
absl::Status Cutter::AddSizes(Problem& problem) const {
  Graph& cut = problem.graph;
  std::set<std::string> used;
  std::set<std::string, std::less<>> given;
  for (const Node& node : cut.nodes()) node.attributes.CollectSymbols(used);
  for (const Port& input : cut.inputs()) {
    for (const Dim& size : cut.shape(input.value)) {
      size.CollectSymbols(used);
      if (const auto symbol = size.symbol()) given.emplace(*symbol);
    }
  }
  for (const std::string& symbol : used) {
    if (!symbols_.contains(symbol) || given.contains(symbol) || cut.binders().contains(symbol)) {
      continue;
    }
    cut.AddInput("size of " + symbol, {DType::kF32, {Dim::Symbol(symbol), 0}});
    ASSIGN_OR_RETURN(problem.inputs.emplace_back(),
                     Tensor::Zeros(DType::kF32, {values_.dims.at(symbol), 0}));
  }
  return absl::OkStatus();
}

void Cutter::AddSharedValues(absl::Span<const NodeId> nodes, ValueId root, Graph& cut) const {
  absl::flat_hash_set<ValueId> used_outside;
  for (const Port& output : graph_.outputs) used_outside.insert(output.value);
  for (const Node& node : graph_.nodes()) {
    if (std::ranges::binary_search(nodes, graph_.value(node.output()).producer)) continue;
    used_outside.insert(node.inputs.begin(), node.inputs.end());
  }
  for (const NodeId id : nodes) {
    const ValueId value = graph_.node(id).output();
    if (value == root || graph_.value(value).is_constant || !used_outside.contains(value)) continue;
    cut.outputs.push_back({absl::StrCat("shared ", cut.outputs.size()), mapped_[Index(value)]});
  }
}

absl::StatusOr<Problem> Cutter::Build(const TensorRef& tensor, int depth, bool with_context) {
  const auto [root, perm] = Locate(tensor);
  if (root == kNoValue) return absl::NotFoundError("the graph has no tensor '" + tensor.name + "'");
  const std::vector<NodeId> nodes = Select(root, depth);
  Problem problem;
  absl::flat_hash_set<ValueId> present;
  for (const NodeId id : nodes) present.insert(graph_.node(id).output());
  if (present.insert(root).second) RETURN_IF_ERROR(AddLeaf(root, problem));
  for (const NodeId id : nodes) {
    for (const ValueId input : graph_.node(id).inputs) {
      if (present.insert(input).second) RETURN_IF_ERROR(AddLeaf(input, problem));
    }
  }
  for (const NodeId id : nodes) {
    Node node = graph_.node(id);
    node.after.clear();
    problem.graph.CopyNode(graph_, node, mapped_);
  }
  ValueId result = mapped_[Index(root)];
  if (!perm.empty()) {
    ASSIGN_OR_RETURN(result, problem.graph.AddNode({Op::kTranspose, {result}, {{"perm", perm}}}));
  }
  problem.graph.outputs.push_back({tensor.name, result});
  if (with_context) AddSharedValues(nodes, root, problem.graph);
  RETURN_IF_ERROR(AddSizes(problem));
  return problem;
}

}  // namespace thimble
