#include "ir/rules/verify.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "ir/control.h"
#include "ir/state.h"
#include "ir/status.h"

namespace thimble {
namespace {

absl::Status CheckNames(const Value& value) {
  for (const auto& [name, perm] : value.names) {
    if (!perm.empty() && (perm.size() != value.type.shape.size() || !IsPermutation(perm))) {
      return Invalid("the name '", name, "' has the perm ", ToString(perm), ", which does not fit ",
                     value.type);
    }
  }
  return absl::OkStatus();
}

absl::Status CheckDistinct(const std::vector<Port>& ports, std::string_view kind) {
  std::set<std::string_view> seen;
  for (const Port& port : ports) {
    if (!seen.insert(port.name).second)
      return Invalid("two ", kind, " are named '", port.name, "'");
  }
  return absl::OkStatus();
}

class Verifier {
 public:
  // The graph sees `symbols`. `taken` has every symbol of the whole model that was met so far.
  Verifier(const Graph& graph, std::set<std::string> symbols, std::set<std::string>& taken,
           int depth)
      : graph_(graph),
        defined_(graph.value_count()),
        symbols_(std::move(symbols)),
        taken_(taken),
        depth_(depth) {}

  absl::Status Check() {
    RETURN_IF_ERROR(CheckDistinct(graph_.inputs(), "inputs"));
    RETURN_IF_ERROR(CheckDistinct(graph_.outputs, "outputs"));
    for (const auto& [name, value] : graph_.inputs()) {
      RETURN_IF_ERROR(WithContext(CheckInput(value), absl::StrCat("input '", name, "'")));
    }
    for (size_t i = 0; i < graph_.nodes().size(); ++i) {
      const Node& node = graph_.nodes()[i];
      if (const absl::Status status = CheckNode(static_cast<NodeId>(i)); !status.ok()) {
        // The label is the one that PrintGraph gives.
        return WithContext(WithContext(status, absl::StrCat("%", i, " = ", Name(node.op))),
                           Describe(node.origins));
      }
    }
    for (const auto& [name, value] : graph_.outputs) {
      if (!IsDefined(value)) return Invalid("output '", name, "' is not in the graph");
    }
    for (const auto& [a, b, source] : graph_.requirements) {
      RETURN_IF_ERROR(WithContext(CheckSymbols({a, b}), "a requirement"));
    }
    return CheckStateLinks(graph_.signature());
  }

 private:
  bool IsDefined(ValueId id) const { return Index(id) < defined_.size() && defined_[Index(id)]; }

  absl::Status CheckSymbols(const Shape& sizes) const {
    std::set<std::string> used;
    for (const Dim& dim : sizes) dim.CollectSymbols(used);
    for (const std::string& symbol : used) {
      if (!symbols_.contains(symbol)) {
        return Invalid("the symbol '", symbol,
                       "' is not, on its own, a size of any input, nor set by an earlier node");
      }
    }
    return absl::OkStatus();
  }

  // Each value came with one input or node, so the links to producers prove that it is defined
  // once.
  absl::Status Define(ValueId id, NodeId producer, bool is_constant) {
    if (Index(id) >= defined_.size()) return Invalid("its value is not in the graph");
    const Value& value = graph_.value(id);
    if (value.producer != producer) return Invalid("its value names another producer");
    if (value.is_constant != is_constant) {
      return Invalid("is_constant should be ", is_constant ? "true" : "false");
    }
    defined_[Index(id)] = true;
    return CheckNames(value);
  }

  absl::Status CheckInput(ValueId id) {
    RETURN_IF_ERROR(CheckShape(graph_.shape(id)));
    RETURN_IF_ERROR(CheckSymbols(graph_.shape(id)));
    return Define(id, kNoNode, false);
  }

  // For a node that the op table accepts.
  absl::Status CheckControl(const Node& node) {
    if (node.op == Op::kResult) {
      const Node* source = graph_.producer(node.inputs[0]);
      if (source == nullptr || BodyKeys(*source).empty()) return Invalid("it reads no if or while");
      const std::vector<TensorType> types = ResultTypes(*source);
      const int64_t index = node.attributes.GetInt("index");
      if (index >= 0 && index < std::ssize(types) && types[index] == graph_.type(node.output())) {
        return absl::OkStatus();
      }
      return Invalid("its ", Name(source->op), " has no result ", index, " of this type");
    }
    const Shape& own = node.attributes.GetDims("symbols");
    if (node.attributes.Has("trips"))
      RETURN_IF_ERROR(CheckSymbols(node.attributes.GetDims("trips")));
    for (const std::string& symbol : SymbolsOf(own)) {
      if (!taken_.insert(symbol).second) return Invalid("the symbol '", symbol, "' is set twice");
    }
    for (const std::string_view key : BodyKeys(node)) {
      const Graph& body = node.attributes.GetBody(key);
      if (depth_ == kMaxBodyDepth) return Invalid("bodies nest more than ", kMaxBodyDepth, " deep");
      if (!body.state.empty()) return Invalid("a body has no state");
      std::set<std::string> seen = symbols_;
      if (node.op == Op::kWhile) {
        seen.merge(SymbolsOf({own[0]}));
        for (int64_t i = 0; i < node.attributes.GetInt("carried"); ++i) {
          const Shape& shape = body.shape(body.inputs()[i].value);
          Assignment changing;
          MatchSymbols(own, shape, shape, changing);
          seen.merge(SymbolsOf(changing.symbols));
        }
      }
      RETURN_IF_ERROR(WithContext(Verifier(body, std::move(seen), taken_, depth_ + 1).Check(),
                                  absl::StrCat("in '", key, "'")));
    }
    symbols_.merge(SymbolsOf(own));
    return node.op == Op::kBind ? absl::OkStatus()
                                : CheckSymbols(node.attributes.GetDims("shapes"));
  }

  absl::Status CheckNode(NodeId id) {
    const Node& node = graph_.node(id);
    bool is_constant = !node.attributes.GetFlag("deferred");
    std::vector<TensorType> types;
    for (const ValueId input : node.inputs) {
      if (!IsDefined(input)) return Invalid("input ", types.size(), " is not defined before it");
      types.push_back(graph_.type(input));
      is_constant = is_constant && graph_.value(input).is_constant;
    }
    if (!std::ranges::all_of(node.after, [&](ValueId value) { return IsDefined(value); })) {
      return Invalid("it waits for a value that is not defined before it");
    }
    for (const auto& [key, value] : node.attributes) {
      if (const Shape* sizes = std::get_if<Shape>(&value)) {
        if (!IsControl(node.op)) RETURN_IF_ERROR(CheckSymbols(*sizes));
        is_constant = is_constant && IsStatic(*sizes);
      }
    }
    ASSIGN_OR_RETURN(const TensorType type, InferType(node.op, types, node.attributes));
    if (node.outputs.size() != 1) return Invalid("it has ", node.outputs.size(), " results, not 1");
    RETURN_IF_ERROR(Define(node.output(), id, !IsControl(node.op) && is_constant));
    if (graph_.type(node.output()) != type) {
      return Invalid("its result is ", graph_.type(node.output()), ", but should be ", type);
    }
    return IsControl(node.op) ? CheckControl(node) : absl::OkStatus();
  }

  const Graph& graph_;
  std::vector<bool> defined_;
  std::set<std::string> symbols_;
  std::set<std::string>& taken_;
  int depth_;
};

}  // namespace

absl::Status Verify(const Graph& graph) {
  std::set<std::string> symbols;
  for (const Port& input : graph.inputs()) {
    for (const Dim& dim : graph.shape(input.value)) {
      if (const auto symbol = dim.symbol()) symbols.emplace(*symbol);
    }
  }
  return Verifier(graph, symbols, symbols, 0).Check();
}

}  // namespace thimble
