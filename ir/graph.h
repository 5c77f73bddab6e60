// The graph: typed values in static single assignment, and the nodes that compute them.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/attributes.h"
#include "ir/op.h"
#include "ir/signature.h"

namespace thimble {

// Positions in a graph's tables.
enum class ValueId : int32_t {};
enum class NodeId : int32_t {};
inline constexpr ValueId kNoValue{-1};
inline constexpr NodeId kNoNode{-1};
constexpr size_t Index(ValueId id) { return static_cast<size_t>(id); }
constexpr size_t Index(NodeId id) { return static_cast<size_t>(id); }

// An ONNX tensor that a value stands for: the value transposed by `perm`, or as it is if `perm` is
// empty.
struct TensorName {
  std::string name;
  Ints perm;

  friend bool operator==(const TensorName&, const TensorName&) = default;
};

struct Value {
  TensorType type;
  NodeId producer = kNoNode;  // None for an input of the graph.
  // Whether it depends on no input and no symbol. The nodes behind such a value are its recipe:
  // they run once, when weights are packed, and never in a plan.
  bool is_constant = false;
  std::vector<TensorName> names;
};

enum class Role : uint8_t { kForward, kGradient, kUpdate };

struct Node {
  Op op;
  std::vector<ValueId> inputs;
  Attributes attributes;
  std::vector<Origin> origins;
  // Values that must be computed first, though the node does not read them.
  std::vector<ValueId> after;
  Role role = Role::kForward;
  std::vector<ValueId> outputs;  // Set by Graph::AddNode.

  // The result of an op that has just one.
  ValueId output() const { return outputs.front(); }
};

// An input or output of a graph.
struct Port {
  std::string name;
  ValueId value;
};

// Nodes stand in an order in which they can run. Adding to a graph keeps references into it valid.
class Graph {
 public:
  ValueId AddInput(std::string name, TensorType type);
  // Appends `node` and makes its result, or says why the op table refuses it.
  absl::StatusOr<ValueId> AddNode(Node node);
  // Appends a copy of a node of `source`, with its results' names. `mapped` gives our value for
  // each of source's that the node reads, and receives the results.
  void CopyNode(const Graph& source, const Node& node, std::vector<ValueId>& mapped);

  const std::deque<Node>& nodes() const { return nodes_; }
  size_t value_count() const { return values_.size(); }
  const Node& node(NodeId id) const { return nodes_[Index(id)]; }
  Node& node(NodeId id) { return nodes_[Index(id)]; }
  const Value& value(ValueId id) const { return values_[Index(id)]; }
  Value& value(ValueId id) { return values_[Index(id)]; }
  const TensorType& type(ValueId id) const { return value(id).type; }
  const Shape& shape(ValueId id) const { return type(id).shape; }
  // Null for an input of the graph.
  const Node* producer(ValueId id) const;
  // For each symbol that a bind, if or while of this graph sets, the value of that node.
  const std::map<std::string, ValueId, std::less<>>& binders() const { return binders_; }
  // Those of them that `node` must follow, because it mentions their symbols.
  std::vector<ValueId> BindersOf(const Node& node) const;
  // What a run must compute: the outputs, and the binders of the requirements' symbols.
  std::vector<ValueId> Roots() const;

  const std::vector<Port>& inputs() const { return inputs_; }
  Signature signature() const;

  // One value may be several outputs, and an input or a constant may be one.
  std::vector<Port> outputs;
  std::vector<StateLink> state;
  // What the symbols must satisfy for the graph to mean what its source meant. Each is checked as
  // soon as its symbols have values.
  std::vector<Requirement> requirements;
  // The weights whose values shaped the graph, and which therefore cannot be swapped for others.
  std::set<std::string> weights_read;

 private:
  void NoteBinder(const Node& node);

  std::map<std::string, ValueId, std::less<>> binders_;
  std::deque<Node> nodes_;
  std::deque<Value> values_;
  std::vector<Port> inputs_;
};

// The nodes that `roots` depend on, in an order in which they can run. Of the nodes that could come
// next it takes the earliest, so the graph's own order is kept where it is valid.
std::vector<NodeId> Ancestors(const Graph& graph, absl::Span<const ValueId> roots);

// A graph with the same inputs, outputs, state and requirements that holds just the nodes of
// `order`.
Graph Reorder(const Graph& graph, absl::Span<const NodeId> order);

// Counts a multiply-add as two, and data movement as nothing.
Dim FlopCount(const Graph& graph, const Node& node);

}  // namespace thimble
