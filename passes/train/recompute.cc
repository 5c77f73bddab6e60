#include "passes/train/recompute.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "passes/schedule.h"
#include "passes/views.h"

namespace thimble {
namespace {

// Computing a value again may take this many nodes for each byte of an element that it saves,
constexpr size_t kNodesPerByte = 3;
// and read this many large tensors: enough for a residual sum, but not for a chain of them.
constexpr int kMaxLargeReads = 2;
// An operand this many times smaller than the result, such as a channel's mean, is free to keep.
constexpr double kSmallRatio = 8;

class Recomputer {
 public:
  explicit Recomputer(Graph& graph) : graph_(graph), facts_(graph.value_count()) {}

  void Run(int64_t min_bytes) {
    std::vector<NodeId> readers;
    for (size_t i = 0; i < graph_.nodes().size(); ++i) {
      const Node& node = graph_.nodes()[i];
      if (node.role != Role::kGradient) continue;
      readers.push_back(static_cast<NodeId>(i));
      if (IsView(node.op)) continue;
      for (const ValueId x : node.inputs) {
        Facts& read = facts(SourceOf(graph_, x));
        read.is_needed = true;
        read.is_stored = read.is_stored || node.op != Op::kMap;
      }
    }
    for (const Node& node : graph_.nodes()) {
      const ValueId x = node.output();
      if (facts(x).is_needed && TypicalBytes(graph_.type(x)) >= static_cast<double>(min_bytes)) {
        Consider(x);
      }
    }
    for (const NodeId id : readers) {
      for (ValueId& x : graph_.node(id).inputs) x = Copy(x, shared_);
    }
    std::vector<ValueId> results;
    results.reserve(graph_.outputs.size());
    for (const Port& output : graph_.outputs) results.push_back(output.value);
    graph_ = Reorder(graph_, Ancestors(graph_, results));
  }

 private:
  struct Facts {
    bool is_needed = false;  // A gradient node reads it.
    bool is_stored = false;  // One that no map can fuse into does.
    bool is_redone = false;
  };
  using Copies = absl::flat_hash_map<ValueId, ValueId>;

  Facts& facts(ValueId x) { return facts_[Index(x)]; }

  bool IsCheap(ValueId x) const {
    const Node* node = graph_.producer(x);
    return node != nullptr && node->role == Role::kForward && !graph_.value(x).is_constant &&
           (node->op == Op::kMap || node->op == Op::kNorm);
  }

  // Marks `root` and the nodes behind it as redone if that is cheap. Earlier values are settled.
  void Consider(ValueId root) {
    if (!IsCheap(root)) return;
    const TensorType& type = graph_.type(root);
    const double small = TypicalBytes(type) / kSmallRatio;
    std::vector<ValueId> redone = {root};
    std::vector<ValueId> read;
    for (size_t i = 0; i < redone.size(); ++i) {
      for (const ValueId operand : graph_.producer(redone[i])->inputs) {
        const ValueId x = SourceOf(graph_, operand);
        if (TypicalBytes(graph_.type(x)) <= small) continue;
        const bool is_kept = graph_.producer(x) == nullptr || graph_.value(x).is_constant ||
                             (facts(x).is_needed && !facts(x).is_redone);
        if (!is_kept && !IsCheap(x)) return;
        std::vector<ValueId>& list = is_kept ? read : redone;
        if (std::ranges::count(list, x) == 0) list.push_back(x);
      }
      if (read.size() > kMaxLargeReads || redone.size() > kNodesPerByte * ByteSize(type.dtype)) {
        return;
      }
    }
    for (const ValueId x : redone) facts(x).is_redone = true;
  }

  // What the backward pass reads in the place of the value `x`. A value that will be stored is
  // copied once, with maps of its own behind it, which therefore fuse into it.
  ValueId Copy(ValueId x, Copies& copies) {
    const Node* node = graph_.producer(x);
    if (node == nullptr || node->role != Role::kForward || !facts(SourceOf(graph_, x)).is_redone) {
      return x;
    }
    const bool is_stored = facts(x).is_stored || node->op == Op::kNorm;
    Copies& known = is_stored ? shared_ : copies;
    if (const auto found = known.find(x); found != known.end()) return found->second;
    Node copy = *node;
    copy.role = Role::kGradient;
    Copies own;
    for (ValueId& operand : copy.inputs) operand = Copy(operand, is_stored ? own : copies);
    return known[x] = *graph_.AddNode(std::move(copy));
  }

  Graph& graph_;
  std::vector<Facts> facts_;
  Copies shared_;
};

}  // namespace

void RecomputeCheapValues(Graph& graph, int64_t min_bytes) { Recomputer(graph).Run(min_bytes); }

}  // namespace thimble
