// Rewrites a graph by rules, each of which looks at one node and may build a value to replace it.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/builder.h"
#include "ir/graph.h"

namespace thimble {

class Editor;

// Returns a value of the same type as the node's result and not computed from it, or kNoValue to
// leave the node alone. What a rule builds and does not use is thrown away.
using Rule = absl::FunctionRef<ValueId(Editor&, const Node&)>;

// The most elements that a pass reads or computes at compile time: enough for scalars, shapes and
// positions, and too few for a layer's weights.
inline constexpr int64_t kMaxSmallElements = 4096;

// A builder that knows who uses each value. It does the bookkeeping of a replacement: the new value
// takes the old one's uses and names, the new nodes take its role and `after`, and the nodes that
// are left unused go, and hand their origins to the new ones.
//
// A node is pinned if it has `after` or is named in one. Such an order is about the node as it
// stands, so rules neither see it nor see through it, unless they must reach every node.
class Editor : public Builder {
 public:
  enum class Reach : uint8_t { kUnpinned, kAll };

  explicit Editor(Graph& graph);

  // Offers each node to the rules in turn, producers first, and then what they build, until none
  // fires. Compacts the graph and says whether it changed. The editor is spent after this.
  absl::StatusOr<bool> Run(std::initializer_list<Rule> rules, Reach reach = Reach::kUnpinned);

  bool IsConstant(ValueId x) const { return graph().value(x).is_constant; }
  bool IsPinned(const Node& node) const;

  // How often nodes and outputs name `x`, without what the running rule has built.
  int UseCount(ValueId x) const { return uses_[Index(x)].count; }
  // The nodes that name `x`, once for each time that they do.
  absl::Span<const NodeId> Users(ValueId x);

  // The node behind `x` if the running rule may see through it: it has the role of the rule's node,
  // no pin and no epilogue. Otherwise null.
  const Node* Producer(ValueId x) const;
  const Node* Producer(ValueId x, Op op) const;

  // The elements of a constant whose whole recipe is small, or null. If the running rule fires, the
  // weights behind it are added to Graph::weights_read.
  const Tensor* Peek(ValueId x);

 private:
  struct Uses {
    int count = 0;
    bool awaited = false;
    std::vector<NodeId> users;  // May hold dead nodes, as erasing each at once would be quadratic.
    ValueId replacement = kNoValue;
  };
  struct State {
    bool dead = false;
    bool queued = false;
  };

  absl::Status Offer(NodeId id, Rule rule);
  // Counts the uses of the nodes that were added since the last call, and returns those nodes.
  std::vector<NodeId> Adopt();
  void Redirect(ValueId from, ValueId to);
  // Removes `id` if it is unused, and what only it used. Returns them, producers first.
  std::vector<NodeId> Prune(NodeId id);
  void Enqueue(NodeId id);
  void Compact();

  std::vector<Uses> uses_;
  std::vector<State> states_;
  std::vector<NodeId> worklist_;
  Role current_role_ = Role::kForward;
  bool changed_ = false;
  absl::node_hash_map<ValueId, std::optional<Tensor>> small_constants_;
  std::vector<ValueId> peeked_;
};

}  // namespace thimble
