#include "passes/recognize_gelu.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <optional>
#include <utility>
#include <vector>

#include "passes/editor.h"
#include "passes/match.h"

namespace thimble {
namespace {

// The coefficient of x^i * y^j under {i, j}. Terms that cancel stay, so they match nothing.
using Polynomial = std::map<std::pair<int, int>, double>;

// The deepest spelling, k * (x + c * ((x * x) * x)), has five levels.
constexpr int kMaxDepth = 5;

// The producer of `v` if it is an add, mul or div.
const Node* MatchArithmetic(const Editor& editor, ValueId v) {
  const Node* node = editor.Producer(v);
  const std::optional<ScalarOp> op = node != nullptr ? ScalarOpOf(*node) : std::nullopt;
  return op == ScalarOp::kAdd || op == ScalarOp::kMul || op == ScalarOp::kDiv ? node : nullptr;
}

// `root` and the values within `depth` levels of arithmetic below it, nearest first.
std::vector<ValueId> Terms(const Editor& editor, ValueId root, int depth) {
  std::vector<ValueId> terms = {root};
  for (size_t next = 0; depth > 0; --depth) {
    for (const size_t end = terms.size(); next < end; ++next) {
      const Node* node = MatchArithmetic(editor, terms[next]);
      if (node != nullptr) terms.insert(terms.end(), node->inputs.begin(), node->inputs.end());
    }
  }
  return terms;
}

std::optional<Polynomial> Expand(Editor& editor, ValueId v, ValueId x, ValueId y, int depth) {
  if (v == x) return Polynomial{{{1, 0}, 1}};
  if (v == y) return Polynomial{{{0, 1}, 1}};
  if (const std::optional<double> number = MatchScalar(editor, v)) {
    return Polynomial{{{0, 0}, *number}};
  }
  const Node* node = depth > 0 ? MatchArithmetic(editor, v) : nullptr;
  if (node == nullptr) return std::nullopt;
  std::optional<Polynomial> a = Expand(editor, node->inputs[0], x, y, depth - 1);
  std::optional<Polynomial> b = a ? Expand(editor, node->inputs[1], x, y, depth - 1) : std::nullopt;
  if (!a || !b) return std::nullopt;
  if (ScalarOpOf(*node) == ScalarOp::kAdd) {
    for (const auto& [powers, coefficient] : *b) (*a)[powers] += coefficient;
    return a;
  }
  if (ScalarOpOf(*node) == ScalarOp::kDiv) {
    if (b->size() != 1 || !b->contains({0, 0})) return std::nullopt;
    b->begin()->second = 1 / b->begin()->second;
  }
  Polynomial product;
  for (const auto& [p, c] : *a) {
    for (const auto& [q, d] : *b) product[{p.first + q.first, p.second + q.second}] += c * d;
  }
  return product;
}

bool Spells(Editor& editor, ValueId v, ValueId x, ValueId y, const Polynomial& expected) {
  const std::optional<Polynomial> actual = Expand(editor, v, x, y, kMaxDepth);
  return actual && std::ranges::equal(*actual, expected, [&](const auto& a, const auto& b) {
           return a.first == b.first && NearlyEqual(a.second, b.second, editor.dtype(v));
         });
}

// x/2 * (1 + erf(x / sqrt(2))) => gelu(x), and x/2 * (1 + tanh(k * (x + c x^3))) => gelu_tanh(x)
ValueId ReplaceGelu(Editor& editor, const Node& node) {
  const ValueId root = node.output();
  if (!IsFloat(editor.dtype(root)) || MatchArithmetic(editor, root) == nullptr) return kNoValue;
  // The sigmoid-shaped factor is at most three levels down, as in ((1 + y) * x) / 2.
  for (const ValueId y : Terms(editor, root, 3)) {
    const Node* erf = MatchMap(editor, y, ScalarOp::kErf);
    const Node* curve = erf != nullptr ? erf : MatchMap(editor, y, ScalarOp::kTanh);
    if (curve == nullptr || editor.UseCount(y) != 1) continue;
    const double k = std::sqrt(2 / std::numbers::pi);
    const Polynomial argument = erf != nullptr ? Polynomial{{{1, 0}, 1 / std::numbers::sqrt2}}
                                               : Polynomial{{{1, 0}, k}, {{3, 0}, k * 0.044715}};
    for (const ValueId x : Terms(editor, curve->inputs[0], kMaxDepth)) {
      if (editor.type(x) == editor.type(root) &&
          Spells(editor, curve->inputs[0], x, kNoValue, argument) &&
          Spells(editor, root, x, y, {{{1, 0}, 0.5}, {{1, 1}, 0.5}})) {
        return editor.Map(erf != nullptr ? ScalarOp::kGelu : ScalarOp::kGeluTanh, {x});
      }
    }
  }
  return kNoValue;
}

}  // namespace

absl::StatusOr<bool> RecognizeGelu(Graph& graph) { return Editor(graph).Run({ReplaceGelu}); }

}  // namespace thimble
