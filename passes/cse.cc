#include "passes/cse.h"

#include <string_view>
#include <variant>

#include "absl/container/flat_hash_set.h"
#include "absl/hash/hash.h"
#include "passes/editor.h"

namespace thimble {
namespace {

template <typename T>
size_t HashAttribute(const T& value) {
  return absl::HashOf(value);
}

size_t HashAttribute(const ScalarProgram& program) {
  size_t hash = 0;
  for (const ScalarInstruction& step : program.code) {
    hash = absl::HashOf(hash, step.op, step.type, step.args);
  }
  return hash;
}

size_t HashAttribute(const Constant& constant) {
  if (!constant.is_literal()) return absl::HashOf(constant.name());
  // A literal is in memory, so loading it is free and cannot fail.
  const Tensor value = *constant.Load();
  return absl::HashOf(value.shape(), std::string_view(reinterpret_cast<const char*>(value.data()),
                                                      value.byte_size()));
}

size_t HashAttribute(const Subgraph& body) { return absl::HashOf(&body.graph()); }

struct HashNode {
  size_t operator()(const Node* node) const {
    size_t hash = absl::HashOf(node->op, node->inputs);
    for (const Attributes::Entry& entry : node->attributes) {
      hash = absl::HashOf(
          hash, std::visit([](const auto& value) { return HashAttribute(value); }, entry.second));
    }
    return hash;
  }
};

struct SameNode {
  bool operator()(const Node* a, const Node* b) const {
    return a == b || (a->op == b->op && a->inputs == b->inputs && a->role == b->role &&
                      a->attributes == b->attributes);
  }
};

}  // namespace

absl::StatusOr<bool> EliminateCommonSubexpressions(Graph& graph) {
  // Producers are visited first, so the inputs of a node in the set never change.
  absl::flat_hash_set<const Node*, HashNode, SameNode> seen;
  // a = op(x), b = op(x) => a
  const auto reuse = [&](Editor&, const Node& node) {
    const Node* first = *seen.insert(&node).first;
    return first == &node ? kNoValue : first->output();
  };
  return Editor(graph).Run({reuse});
}

}  // namespace thimble
