#include "passes/recognize_norm.h"

#include <cmath>
#include <optional>

#include "passes/editor.h"
#include "passes/match.h"

namespace thimble {
namespace {

// The mean of `x` over its last `count` axes.
struct Mean {
  ValueId x;
  int count;

  friend bool operator==(const Mean&, const Mean&) = default;
};

// Matches mean(x), or sum(x) / n.
std::optional<Mean> MatchMean(Editor& editor, ValueId v) {
  const std::optional<WithScalar> scaled = MatchScaled(editor, v);
  const Node* reduce =
      scaled ? MatchReduce(editor, scaled->value, "sum") : MatchReduce(editor, v, "mean");
  if (reduce == nullptr) return std::nullopt;
  const ValueId x = reduce->inputs[0];
  const Ints& axes = reduce->attributes.GetInts("axes");
  if (axes.empty() || axes[0] + std::ssize(axes) != editor.rank(x)) return std::nullopt;
  if (scaled) {
    const Dim n = ElementCount(Permute(editor.shape(x), axes));
    if (!n.is_static() ||
        !NearlyEqual(scaled->scalar * static_cast<double>(n.value()), 1, editor.dtype(x))) {
      return std::nullopt;
    }
  }
  return Mean{x, static_cast<int>(axes.size())};
}

// sqrt(mean(y * y) + epsilon), over the last `count` axes.
struct Deviation {
  ValueId y;
  int count;
  double epsilon;
};

std::optional<Deviation> MatchDeviation(Editor& editor, ValueId v) {
  const Node* root = MatchMap(editor, v, ScalarOp::kSqrt);
  if (root == nullptr) return std::nullopt;
  const WithScalar sum = MatchWithScalar(editor, root->inputs[0], ScalarOp::kAdd)
                             .value_or(WithScalar{root->inputs[0], 0});
  const std::optional<Mean> mean = MatchMean(editor, sum.value);
  if (!mean || !std::isfinite(sum.scalar) || sum.scalar < 0) return std::nullopt;
  const Node* square = MatchMap(editor, mean->x, ScalarOp::kMul);
  if (square == nullptr || square->inputs[0] != square->inputs[1]) return std::nullopt;
  return Deviation{square->inputs[0], mean->count, sum.scalar};
}

ValueId EmitNorm(Editor& editor, const Deviation& deviation) {
  const Node* sub = MatchMap(editor, deviation.y, ScalarOp::kSub);
  const bool center =
      sub != nullptr && MatchMean(editor, sub->inputs[1]) == Mean{sub->inputs[0], deviation.count};
  const ValueId x = center ? sub->inputs[0] : deviation.y;
  const Shape& shape = editor.shape(x);
  Shape rows(shape.begin(), shape.end() - deviation.count);
  rows.push_back(ElementCount(absl::MakeSpan(shape).last(deviation.count)));
  return editor.Reshape(editor.Norm(editor.Reshape(x, rows), deviation.epsilon, center), shape);
}

// Builds `dividend / divisor` as a norm, if the dividend is y or scale * y for the divisor's y.
ValueId ReplaceQuotient(Editor& editor, ValueId dividend, ValueId divisor) {
  const std::optional<Deviation> deviation = MatchDeviation(editor, divisor);
  if (!deviation) return kNoValue;
  if (dividend == deviation->y) return EmitNorm(editor, *deviation);
  const Node* scaled = MatchMap(editor, dividend, ScalarOp::kMul);
  for (const int side : {0, 1}) {
    if (scaled == nullptr || scaled->inputs[side] != deviation->y) continue;
    return editor.Mul(EmitNorm(editor, *deviation), scaled->inputs[1 - side]);
  }
  return kNoValue;
}

// y / sqrt(mean(y * y) + e) or y * (1 / sqrt(...)), where y is x or x - mean(x) => norm(x)
ValueId ReplaceNorm(Editor& editor, const Node& node) {
  if (ScalarOpOf(node) == ScalarOp::kDiv) {
    return ReplaceQuotient(editor, node.inputs[0], node.inputs[1]);
  }
  if (ScalarOpOf(node) != ScalarOp::kMul) return kNoValue;
  for (const int side : {0, 1}) {
    const Node* inverse = MatchMap(editor, node.inputs[side], ScalarOp::kDiv);
    if (inverse != nullptr && editor.shape(inverse->inputs[1]) == editor.shape(inverse->output()) &&
        MatchScalar(editor, inverse->inputs[0]) == 1) {
      return ReplaceQuotient(editor, node.inputs[1 - side], inverse->inputs[1]);
    }
  }
  return kNoValue;
}

}  // namespace

absl::StatusOr<bool> RecognizeNorm(Graph& graph) { return Editor(graph).Run({ReplaceNorm}); }

}  // namespace thimble
