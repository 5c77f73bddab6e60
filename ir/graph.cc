#include "ir/graph.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <queue>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "ir/control.h"
#include "ir/op_types.h"
#include "ir/status.h"

namespace thimble {
namespace {

bool CanBeConstant(const Node& node) {
  return !IsControl(node.op) && !node.attributes.GetFlag("deferred") &&
         std::ranges::all_of(node.attributes, [](const Attributes::Entry& entry) {
           const Shape* dims = std::get_if<Shape>(&entry.second);
           return dims == nullptr || IsStatic(*dims);
         });
}

// The work for one element of the result, without an epilogue.
Dim FlopsPerElement(const Graph& graph, const Node& node) {
  const auto shape = [&](int input) -> absl::Span<const Dim> {
    return graph.shape(node.inputs[input]);
  };
  switch (node.op) {
    case Op::kMap:
      return std::ssize(node.attributes.GetProgram("program").code);
    case Op::kReduce:
      return ElementCount(Permute(graph.shape(node.inputs[0]), node.attributes.GetInts("axes")));
    case Op::kScan:
      return 1;
    case Op::kMatMul:
      return 2 * shape(0).back();
    case Op::kConv:
      return 2 * ElementCount(shape(1).subspan(1));
    case Op::kPool:
      return ElementCount(node.attributes.GetInts("window"));
    case Op::kSoftmax:
    case Op::kNorm:
      return 5;
    case Op::kNormGrad:
      return 10;
    default:
      return 0;
  }
}

Dim FlopsWithoutEpilogue(const Graph& graph, const Node& node) {
  const auto shape = [&](int input) -> absl::Span<const Dim> {
    return graph.shape(node.inputs[input]);
  };
  const absl::Span<const Dim> result = graph.shape(node.output());
  const auto scores = [&] { return ElementCount(shape(0).first(3)) * shape(1)[1]; };
  switch (node.op) {
    case Op::kAttention:
      return 2 * scores() * (shape(1)[3] + shape(2)[3]);
    case Op::kAttentionGrad:
      // It computes the scores again.
      return 2 * scores() * (3 * shape(1)[3] + 2 * shape(2)[3]);
    case Op::kConvInputGrad:
      return 2 * ElementCount(shape(0)) * ElementCount(shape(1).subspan(1));
    case Op::kConvFilterGrad:
      return 2 * ElementCount(shape(1)) * ElementCount(result.subspan(1));
    case Op::kPoolGrad:
      return ElementCount(shape(1)) * ElementCount(node.attributes.GetInts("window"));
    case Op::kMapReduce: {
      std::vector<TensorType> types;
      types.reserve(node.inputs.size());
      for (const ValueId input : node.inputs) types.push_back(graph.type(input));
      return ElementCount(InferMap(types, node.attributes)->shape) *
             (std::ssize(node.attributes.GetProgram("program").code) + 1);
    }
    default:
      return FlopsPerElement(graph, node) * ElementCount(result);
  }
}

}  // namespace

struct Subgraph::Contents {
  Graph graph;
  std::set<std::string> symbols;
};

Subgraph::Subgraph(Graph graph) {
  std::set<std::string> symbols;
  for (const Port& input : graph.inputs()) symbols.merge(SymbolsOf(graph.shape(input.value)));
  for (const Node& node : graph.nodes()) node.attributes.CollectSymbols(symbols);
  for (const Requirement& r : graph.requirements) symbols.merge(SymbolsOf({r.a, r.b}));
  for (const auto& [symbol, binder] : graph.binders()) symbols.erase(symbol);
  contents_ = std::make_shared<Contents>(Contents{std::move(graph), std::move(symbols)});
}

const Graph& Subgraph::graph() const { return contents_->graph; }
const std::set<std::string>& Subgraph::symbols() const { return contents_->symbols; }

ValueId Graph::AddInput(std::string name, TensorType type) {
  const auto id = static_cast<ValueId>(values_.size());
  values_.push_back({.type = std::move(type), .names = {{name}}});
  inputs_.push_back({std::move(name), id});
  return id;
}

absl::StatusOr<ValueId> Graph::AddNode(Node node) {
  std::vector<TensorType> types;
  bool is_constant = true;
  for (const ValueId input : node.inputs) {
    if (Index(input) >= values_.size())
      return Invalid(Name(node.op), ": an input is not in the graph");
    types.push_back(type(input));
    is_constant = is_constant && value(input).is_constant;
  }
  ASSIGN_OR_RETURN(TensorType result, InferType(node.op, types, node.attributes));
  is_constant = is_constant && CanBeConstant(node);  // The attributes are now known to be sound.
  const auto id = static_cast<ValueId>(values_.size());
  values_.push_back({std::move(result), static_cast<NodeId>(nodes_.size()), is_constant});
  node.outputs = {id};
  NoteBinder(nodes_.emplace_back(std::move(node)));
  return id;
}

void Graph::CopyNode(const Graph& source, const Node& node, std::vector<ValueId>& mapped) {
  const auto id = static_cast<NodeId>(nodes_.size());
  Node& copy = nodes_.emplace_back(node);
  bool is_constant = CanBeConstant(node);
  for (ValueId& input : copy.inputs) {
    input = mapped[Index(input)];
    is_constant = is_constant && value(input).is_constant;
  }
  for (ValueId& before : copy.after) before = mapped[Index(before)];
  for (ValueId& output : copy.outputs) {
    const Value& original = source.value(output);
    output = mapped[Index(output)] = static_cast<ValueId>(values_.size());
    values_.push_back({original.type, id, is_constant, original.names});
  }
  NoteBinder(copy);
}

void Graph::NoteBinder(const Node& node) {
  if (!IsControl(node.op) || node.op == Op::kResult) return;
  for (const Dim& symbol : node.attributes.GetDims("symbols")) {
    binders_.emplace(*symbol.symbol(), node.output());
  }
}

std::vector<ValueId> Graph::BindersOf(const Node& node) const {
  if (binders_.empty()) return {};
  std::set<std::string> symbols;
  node.attributes.CollectSymbols(symbols);
  std::vector<ValueId> found;
  for (const std::string& symbol : symbols) {
    const auto binder = binders_.find(symbol);
    if (binder != binders_.end() && binder->second != node.output()) {
      found.push_back(binder->second);
    }
  }
  return found;
}

std::vector<ValueId> Graph::Roots() const {
  std::vector<ValueId> roots;
  roots.reserve(outputs.size());
  for (const Port& output : outputs) roots.push_back(output.value);
  for (const Requirement& requirement : requirements) {
    for (const std::string& symbol : SymbolsOf({requirement.a, requirement.b})) {
      if (const auto binder = binders_.find(symbol); binder != binders_.end()) {
        roots.push_back(binder->second);
      }
    }
  }
  return roots;
}

const Node* Graph::producer(ValueId id) const {
  const NodeId producer = value(id).producer;
  return producer == kNoNode ? nullptr : &node(producer);
}

Signature Graph::signature() const {
  Signature signature = {.state = state};
  std::ranges::copy_if(requirements, std::back_inserter(signature.requirements),
                       [&](const Requirement& r) { return LastBinder(*this, r) == kNoValue; });
  for (const auto& [symbol, binder] : binders_) signature.run_symbols.push_back(symbol);
  for (const Port& port : inputs_) signature.inputs.push_back({port.name, type(port.value)});
  for (const Port& port : outputs) signature.outputs.push_back({port.name, type(port.value)});
  return signature;
}

std::vector<NodeId> Ancestors(const Graph& graph, absl::Span<const ValueId> roots) {
  struct Entry {
    int waiting_for = 0;
    std::vector<NodeId> users;
  };
  // A map, so that the cost follows the nodes reached and not the size of the graph.
  absl::flat_hash_map<NodeId, Entry> reached;
  std::vector<NodeId> pending;
  const auto reach = [&](ValueId value) {
    const NodeId producer = graph.value(value).producer;
    if (producer != kNoNode && reached.try_emplace(producer).second) pending.push_back(producer);
    return producer;
  };
  for (const ValueId root : roots) reach(root);

  std::priority_queue<NodeId, std::vector<NodeId>, std::greater<>> ready;
  while (!pending.empty()) {
    const NodeId id = pending.back();
    pending.pop_back();
    const std::vector<ValueId> binders = graph.BindersOf(graph.node(id));
    for (const auto* edges : {&graph.node(id).inputs, &graph.node(id).after, &binders}) {
      for (const ValueId value : *edges) {
        const NodeId producer = reach(value);
        if (producer == kNoNode) continue;
        reached[producer].users.push_back(id);
        ++reached[id].waiting_for;
      }
    }
    if (reached[id].waiting_for == 0) ready.push(id);
  }

  std::vector<NodeId> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const NodeId user : reached[order.back()].users) {
      if (--reached[user].waiting_for == 0) ready.push(user);
    }
  }
  return order;
}

Graph Reorder(const Graph& graph, absl::Span<const NodeId> order) {
  Graph result;
  result.requirements = graph.requirements;
  result.state = graph.state;
  result.weights_read = graph.weights_read;
  std::vector<ValueId> mapped(graph.value_count(), kNoValue);
  for (const Port& input : graph.inputs()) {
    const ValueId copy = result.AddInput(input.name, graph.type(input.value));
    result.value(copy).names = graph.value(input.value).names;
    mapped[Index(input.value)] = copy;
  }
  for (const NodeId id : order) result.CopyNode(graph, graph.node(id), mapped);
  for (const Port& output : graph.outputs) {
    result.outputs.push_back({output.name, mapped[Index(output.value)]});
  }
  return result;
}

Dim FlopCount(const Graph& graph, const Node& node) {
  const Shape& result = graph.shape(node.output());
  Dim flops = FlopsWithoutEpilogue(graph, node);
  if (!node.attributes.Has("epilogue")) return flops;
  return flops + ElementCount(result) * std::ssize(node.attributes.GetProgram("epilogue").code);
}

}  // namespace thimble
