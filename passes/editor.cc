#include "passes/editor.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "ir/control.h"
#include "ir/eval/evaluator.h"
#include "ir/status.h"
#include "passes/provenance.h"

namespace thimble {
namespace {

bool HasSmallRecipe(const Graph& graph, ValueId x) {
  // Exporters spell a scale such as sqrt(1 / sqrt(cast(size))) in about ten nodes.
  constexpr size_t kMaxNodes = 32;
  std::vector<ValueId> reached = {x};
  for (size_t i = 0; i < reached.size(); ++i) {
    if (ElementCount(graph.shape(reached[i])).value() > kMaxSmallElements) return false;
    for (const ValueId input : graph.producer(reached[i])->inputs) {
      if (std::ranges::count(reached, input) == 0) reached.push_back(input);
      if (reached.size() > kMaxNodes) return false;
    }
  }
  return true;
}

}  // namespace

Editor::Editor(Graph& graph) : Builder(graph) {
  const std::vector<NodeId> nodes = Adopt();
  for (const Port& output : graph.outputs) ++uses_[Index(output.value)].count;
  for (const NodeId id : nodes | std::views::reverse) Enqueue(id);
  for (const NodeId id : nodes) changed_ |= !Prune(id).empty();
}

absl::StatusOr<bool> Editor::Run(std::initializer_list<Rule> rules, Reach reach) {
  while (!worklist_.empty()) {
    const NodeId id = worklist_.back();
    worklist_.pop_back();
    states_[Index(id)].queued = false;
    if (IsControl(graph().node(id).op)) continue;
    if (reach == Reach::kUnpinned && IsPinned(graph().node(id))) continue;
    for (const Rule rule : rules) {
      if (states_[Index(id)].dead) break;
      RETURN_IF_ERROR(Offer(id, rule));
    }
  }
  Compact();
  return changed_;
}

bool Editor::IsPinned(const Node& node) const {
  return !node.after.empty() ||
         (Index(node.output()) < uses_.size() && uses_[Index(node.output())].awaited);
}

absl::Span<const NodeId> Editor::Users(ValueId x) {
  std::vector<NodeId>& users = uses_[Index(x)].users;
  std::erase_if(users, [&](NodeId id) { return states_[Index(id)].dead; });
  return users;
}

const Node* Editor::Producer(ValueId x) const {
  const Node* node = graph().producer(x);
  if (node == nullptr || IsPinned(*node) || node->attributes.Has("epilogue") ||
      HasNarrowWeights(node->attributes))
    return nullptr;
  return node->role == current_role_ || IsConstant(x) ? node : nullptr;
}

const Node* Editor::Producer(ValueId x, Op op) const {
  const Node* node = Producer(x);
  return node != nullptr && node->op == op ? node : nullptr;
}

const Tensor* Editor::Peek(ValueId x) {
  if (!IsConstant(x)) return nullptr;
  const auto [entry, is_new] = small_constants_.try_emplace(x);
  std::optional<Tensor>& known = entry->second;
  if (is_new && HasSmallRecipe(graph(), x)) {
    // A recipe that fails is reported when the weights are packed.
    if (absl::StatusOr<Tensor> value = EvaluateConstant(graph(), x); value.ok()) known = *value;
  }
  if (!known) return nullptr;
  peeked_.push_back(x);
  return &*known;
}

absl::Status Editor::Offer(NodeId id, Rule rule) {
  const Node& node = graph().node(id);
  current_role_ = node.role;
  SetOrigins({}, node.role);
  peeked_.clear();
  const size_t known_requirements = graph().requirements.size();
  const ValueId replacement = rule(*this, node);
  if (!ok()) return WithContext(status(), Describe(node.origins));

  if (replacement == kNoValue) {
    graph().requirements.resize(known_requirements);
    for (size_t i = states_.size(); i < graph().nodes().size(); ++i) {
      states_.push_back({.dead = true});
    }
    uses_.resize(graph().value_count());
    return absl::OkStatus();
  }
  if (type(replacement) != type(node.output())) {
    return absl::InternalError(absl::StrCat("a rewrite of ", Name(node.op), " turned ",
                                            type(node.output()), " into ", type(replacement)));
  }
  changed_ = true;
  for (const ValueId x : peeked_) RETURN_IF_ERROR(ReadConstant(graph(), x).status());
  for (Requirement& added : graph().requirements | std::views::drop(known_requirements)) {
    added.source = Describe(node.origins);
  }
  for (size_t i = states_.size(); i < graph().nodes().size(); ++i) {
    Node& added = graph().node(static_cast<NodeId>(i));
    if (!IsConstant(added.output())) added.after = node.after;
  }

  std::vector<NodeId> added = Adopt();
  Redirect(node.output(), replacement);
  for (const NodeId unused : added) Prune(unused);
  std::erase_if(added, [&](NodeId unused) { return states_[Index(unused)].dead; });
  HandOnOrigins(graph(), Prune(id), added, replacement);
  for (const NodeId fresh : added | std::views::reverse) Enqueue(fresh);
  return absl::OkStatus();
}

std::vector<NodeId> Editor::Adopt() {
  uses_.resize(graph().value_count());
  std::vector<NodeId> added;
  while (states_.size() < graph().nodes().size()) {
    const NodeId id = added.emplace_back(static_cast<NodeId>(states_.size()));
    states_.emplace_back();
    const Node& node = graph().node(id);
    for (const auto* edges : {&node.inputs, &node.after}) {
      for (const ValueId x : *edges) {
        ++uses_[Index(x)].count;
        uses_[Index(x)].users.push_back(id);
      }
    }
    for (const ValueId x : node.after) uses_[Index(x)].awaited = true;
    // Any node may come to mention its symbols, so only Compact can tell that it is unused.
    if (IsControl(node.op) && node.op != Op::kResult) ++uses_[Index(node.output())].count;
  }
  return added;
}

void Editor::Redirect(ValueId from, ValueId to) {
  Uses& source = uses_[Index(from)];
  Uses& destination = uses_[Index(to)];
  NodeId previous = kNoNode;
  for (const NodeId id : Users(from)) {
    destination.users.push_back(id);
    if (id == std::exchange(previous, id)) continue;
    std::ranges::replace(graph().node(id).inputs, from, to);
    std::ranges::replace(graph().node(id).after, from, to);
    Enqueue(id);
  }
  destination.count += source.count;
  destination.awaited |= source.awaited;
  source = {.replacement = to};
  HandOnNames(graph(), from, to);
}

std::vector<NodeId> Editor::Prune(NodeId id) {
  std::vector<NodeId> removed;
  const auto remove_if_unused = [&](NodeId candidate) {
    if (candidate == kNoNode || states_[Index(candidate)].dead) return;
    if (UseCount(graph().node(candidate).output()) > 0) return;
    states_[Index(candidate)].dead = true;
    removed.push_back(candidate);
  };
  remove_if_unused(id);
  // NOLINTNEXTLINE(modernize-loop-convert): the loop appends to `removed`.
  for (size_t i = 0; i < removed.size(); ++i) {
    const Node& node = graph().node(removed[i]);
    RescueNames(graph(), node);
    for (const auto* edges : {&node.inputs, &node.after}) {
      for (const ValueId x : *edges) {
        // Many rules ask for a single use, so the last user gets another chance.
        if (--uses_[Index(x)].count == 1) {
          for (const NodeId user : Users(x)) Enqueue(user);
        }
        remove_if_unused(graph().value(x).producer);
      }
    }
  }
  std::ranges::reverse(removed);
  return removed;
}

void Editor::Enqueue(NodeId id) {
  if (!std::exchange(states_[Index(id)].queued, true)) worklist_.push_back(id);
}

void Editor::Compact() {
  const bool has_dead = std::ranges::any_of(states_, &State::dead);
  if (!has_dead && !HasControl(graph())) return;
  for (Port& output : graph().outputs) {
    while (uses_[Index(output.value)].replacement != kNoValue) {
      output.value = uses_[Index(output.value)].replacement;
    }
  }
  const std::vector<NodeId> order = Ancestors(graph(), graph().Roots());
  if (!has_dead) {
    if (order.size() == graph().nodes().size()) return;
    changed_ = true;
  }
  for (const NodeId id : order) DropRepeatedOrigins(graph().node(id));
  graph() = Reorder(graph(), order);
}

}  // namespace thimble
