#include "passes/recognize_attention.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <ranges>
#include <vector>

#include "passes/editor.h"
#include "passes/match.h"

namespace thimble {
namespace {

// Adding a number this low absorbs any ordinary score, just as selecting it does. One such as -1e4
// does not, and the difference shows in a row that is masked throughout.
constexpr double kAbsorbing = -1e30;
// More steps than any exporter puts between the first matmul and the softmax.
constexpr int kMaxAdjustments = 8;

// One step between the first matmul and the softmax.
struct Adjustment {
  enum class Kind : uint8_t { kReshape, kScale, kAdd, kKeepIf, kHideIf, kClamp };

  Kind kind;
  ValueId scores;              // Before the step.
  ValueId operand = kNoValue;  // What is added, or the condition.
  double number = 0;           // The factor, or what a hidden score becomes.
};

struct Scores {
  const Node* matmul;
  std::vector<Adjustment> adjustments;  // In the order in which they apply.
};

Shape Leading(const Shape& shape) { return {shape.begin(), shape.end() - 2}; }

Shape WithMatrixOf(Shape leading, const Shape& shape) {
  leading.insert(leading.end(), shape.end() - 2, shape.end());
  return leading;
}

// The producer of `x` if it is a reshape that keeps the last two axes.
const Node* MatchBatchReshape(const Editor& editor, ValueId x) {
  const Node* reshape = editor.Producer(x, Op::kReshape);
  if (reshape == nullptr || editor.rank(x) < 2 || editor.rank(reshape->inputs[0]) < 2) {
    return nullptr;
  }
  const Shape& to = editor.shape(x);
  return WithMatrixOf(Leading(to), editor.shape(reshape->inputs[0])) == to ? reshape : nullptr;
}

// The ways to read the producer of `x` as an adjustment. An add has two.
std::vector<Adjustment> MatchAdjustment(Editor& editor, ValueId x) {
  using enum Adjustment::Kind;
  if (const Node* reshape = MatchBatchReshape(editor, x)) return {{kReshape, reshape->inputs[0]}};
  if (const auto scaled = MatchScaled(editor, x); scaled && scaled->scalar > 0) {
    return {{kScale, scaled->value, kNoValue, scaled->scalar}};
  }
  if (const auto low = MatchWithScalar(editor, x, ScalarOp::kMax);
      low && low->scalar <= kAbsorbing) {
    return {{kClamp, low->value, kNoValue, low->scalar}};
  }
  std::vector<Adjustment> readings;
  if (const Node* add = MatchMap(editor, x, ScalarOp::kAdd)) {
    readings = {{kAdd, add->inputs[0], add->inputs[1]}, {kAdd, add->inputs[1], add->inputs[0]}};
  } else if (const Node* select = MatchMap(editor, x, ScalarOp::kSelect)) {
    for (const int side : {1, 2}) {
      const std::optional<double> fill = MatchScalar(editor, select->inputs[3 - side]);
      if (!fill || !(*fill <= kAbsorbing)) continue;
      readings.push_back(
          {side == 1 ? kKeepIf : kHideIf, select->inputs[side], select->inputs[0], *fill});
    }
  }
  std::erase_if(readings, [&](const Adjustment& reading) {
    return editor.shape(reading.scores) != editor.shape(x);
  });
  return readings;
}

std::optional<Scores> MatchScores(Editor& editor, ValueId x, int depth) {
  if (editor.UseCount(x) != 1 || editor.IsConstant(x)) return std::nullopt;
  if (const Node* matmul = editor.Producer(x, Op::kMatMul)) {
    if (editor.rank(matmul->inputs[1]) != editor.rank(x)) return std::nullopt;
    return Scores{matmul};
  }
  if (depth == 0) return std::nullopt;
  for (const Adjustment& adjustment : MatchAdjustment(editor, x)) {
    if (std::optional<Scores> scores = MatchScores(editor, adjustment.scores, depth - 1)) {
      scores->adjustments.push_back(adjustment);
      return scores;
    }
  }
  return std::nullopt;
}

struct Probabilities {
  ValueId logits;
  bool zero_nans;
};

// Matches a softmax that nothing else reads, perhaps in a wider type and with NaN replaced by 0.
std::optional<Probabilities> MatchProbabilities(Editor& editor, ValueId x) {
  if (const Node* reshape = MatchBatchReshape(editor, x); reshape && editor.UseCount(x) == 1) {
    x = reshape->inputs[0];
  }
  if (editor.UseCount(x) != 1) return std::nullopt;
  const DType dtype = editor.dtype(x);
  const Node* select = MatchMap(editor, x, ScalarOp::kSelect);
  if (select != nullptr) {
    const Node* test = MatchMap(editor, select->inputs[0], ScalarOp::kIsNan);
    const ValueId raw = select->inputs[2];
    if (test == nullptr || test->inputs[0] != raw || editor.shape(raw) != editor.shape(x) ||
        editor.UseCount(raw) != 2 || editor.UseCount(test->output()) != 1 ||
        MatchScalar(editor, select->inputs[1]) != 0) {
      return std::nullopt;
    }
    x = raw;
  }
  const Node* narrow = MatchMap(editor, x, ScalarOp::kCast);
  const Node* softmax = editor.Producer(narrow != nullptr ? narrow->inputs[0] : x, Op::kSoftmax);
  if (softmax == nullptr) return std::nullopt;
  ValueId logits = softmax->inputs[0];
  if (narrow != nullptr) {
    const Node* widen = MatchMap(editor, logits, ScalarOp::kCast);
    if (widen == nullptr || editor.dtype(widen->inputs[0]) != dtype ||
        BitWidth(editor.dtype(logits)) <= BitWidth(dtype) || editor.UseCount(logits) != 1 ||
        editor.UseCount(softmax->output()) != 1) {
      return std::nullopt;
    }
    logits = widen->inputs[0];
  }
  return Probabilities{logits, select != nullptr};
}

// The sizes [B, H] that the leading axes are cut into. Where the model names them, as it does to
// add a mask to [B * H, S, T], they are kept, so that the mask need not be repeated.
Shape BatchAndHeads(const Editor& editor, const Scores& scores) {
  Shape leading = Leading(editor.shape(scores.matmul->output()));
  for (const Adjustment& adjustment : scores.adjustments) {
    if (leading.size() != 2 && editor.rank(adjustment.scores) == 4) {
      leading = Leading(editor.shape(adjustment.scores));
    }
  }
  if (leading.empty()) return {1, 1};
  return {ElementCount(absl::MakeSpan(leading).first(leading.size() - 1)), leading.back()};
}

// `x`, whose leading axes broadcast to those of `like`, as [B, H, rows, columns].
ValueId ToRankFour(Editor& editor, ValueId x, ValueId like, const Shape& batch_and_heads) {
  const Shape& shape = editor.shape(x);
  return editor.Reshape(editor.Broadcast(x, WithMatrixOf(Leading(editor.shape(like)), shape)),
                        WithMatrixOf(batch_and_heads, shape));
}

// The operand of `adjustment`, in a shape that broadcasts to [B, H, S, T].
ValueId MaskOperand(Editor& editor, const Adjustment& adjustment, const Shape& batch_and_heads) {
  const ValueId x = adjustment.operand;
  if (editor.rank(x) == 0 || Leading(editor.shape(adjustment.scores)) == batch_and_heads) return x;
  const Shape& shape = editor.shape(x);
  if (ElementCount(Leading(shape)) == 1) return editor.Reshape(x, WithMatrixOf({1, 1}, shape));
  return ToRankFour(editor, x, adjustment.scores, batch_and_heads);
}

// The adjustments as `scale * product + mask`.
struct ScaleAndMask {
  double scale = 1;
  ValueId mask = kNoValue;
  bool hides = false;  // Whether some scores are replaced, so that even NaN in them is lost.
};

ScaleAndMask Combine(Editor& editor, const Scores& scores, const Shape& batch_and_heads) {
  using enum Adjustment::Kind;
  ScaleAndMask sum;
  for (const Adjustment& step : scores.adjustments) {
    const auto number = [&](double value) { return editor.ScalarLike(step.scores, value); };
    const bool masked = sum.mask != kNoValue;
    const ValueId operand =
        step.operand != kNoValue ? MaskOperand(editor, step, batch_and_heads) : kNoValue;
    sum.hides = sum.hides || step.kind == kKeepIf || step.kind == kHideIf;
    switch (step.kind) {
      case kReshape:
        break;
      case kScale:
        sum.scale *= step.number;
        if (masked) sum.mask = editor.Mul(sum.mask, number(step.number));
        break;
      case kAdd:
        sum.mask = masked ? editor.Add(sum.mask, operand) : operand;
        break;
      case kKeepIf:
        sum.mask = editor.Select(operand, masked ? sum.mask : number(0), number(step.number));
        break;
      case kHideIf:
        sum.mask = editor.Select(operand, number(step.number), masked ? sum.mask : number(0));
        break;
      case kClamp:
        if (masked) sum.mask = editor.Map(ScalarOp::kMax, {sum.mask, number(step.number)});
        break;
    }
  }
  return sum;
}

// matmul(softmax(matmul(q, k') * scale + mask), v) => attention(q, k, v, mask) between transposes
ValueId ReplaceAttention(Editor& editor, const Node& node) {
  if (node.op != Op::kMatMul || node.attributes.Has("epilogue") ||
      HasNarrowWeights(node.attributes))
    return kNoValue;
  const ValueId weights = node.inputs[0];
  const Shape& shape = editor.shape(node.output());
  if (editor.rank(node.inputs[1]) != std::ssize(shape) ||
      Leading(editor.shape(weights)) != Leading(shape)) {
    return kNoValue;
  }
  const std::optional<Probabilities> probabilities = MatchProbabilities(editor, weights);
  if (!probabilities) return kNoValue;
  const std::optional<Scores> scores = MatchScores(editor, probabilities->logits, kMaxAdjustments);
  if (!scores) return kNoValue;
  const ValueId product = scores->matmul->output();
  const Shape batch_and_heads = BatchAndHeads(editor, *scores);
  for (const ValueId x : {product, weights}) {
    const Dim count = ElementCount(Leading(editor.shape(x)));
    if (count != ElementCount(batch_and_heads) || count == 0) return kNoValue;
  }

  const ScaleAndMask sum = Combine(editor, *scores, batch_and_heads);
  if (!std::isnormal(static_cast<float>(sum.scale))) return kNoValue;
  const Ints swap_heads = {0, 2, 1, 3};
  const ValueId q = ToRankFour(editor, scores->matmul->inputs[0], product, batch_and_heads);
  const ValueId k = ToRankFour(editor, scores->matmul->inputs[1], product, batch_and_heads);
  const ValueId v = ToRankFour(editor, node.inputs[1], weights, batch_and_heads);
  const ValueId result = editor.Attention(
      editor.Transpose(q, swap_heads), editor.Transpose(k, {0, 3, 1, 2}),
      editor.Transpose(v, swap_heads), sum.mask, sum.scale, probabilities->zero_nans,
      sum.hides ? std::optional(kAbsorbing) : std::nullopt);
  return editor.Reshape(editor.Transpose(result, swap_heads), shape);
}

}  // namespace

absl::StatusOr<bool> RecognizeAttention(Graph& graph) {
  return Editor(graph).Run({ReplaceAttention});
}

}  // namespace thimble
