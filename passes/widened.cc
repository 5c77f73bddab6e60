#include "passes/widened.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "ir/compact.h"
#include "passes/match.h"

namespace thimble {
namespace {

// Real recipes have about ten nodes. The limit keeps a long or branching one from taking for ever.
constexpr int kMaxVisits = 128;

bool IsCodeType(DType type) {
  return type == DType::kI8 || type == DType::kU8 || IsNarrowFloat(type) || IsCompactInteger(type);
}

class WidenedMatcher {
 public:
  explicit WidenedMatcher(Editor& editor) : editor_(editor) {}

  std::optional<Widened> Match(ValueId x) {
    const Node* node = editor_.Producer(x);
    if (node == nullptr || ++visits_ > kMaxVisits) return std::nullopt;
    if (IsView(node->op)) return ThroughView(*node);
    const DType type = editor_.dtype(x);
    // These hold the difference of any two codes.
    if (!IsFloat(type) && type != DType::kI32 && type != DType::kI64) return std::nullopt;
    const std::optional<ScalarOp> op = ScalarOpOf(*node);
    if (op == ScalarOp::kCast) return ThroughCast(node->inputs[0], type);
    if (op == ScalarOp::kSub) return Centred(*node);
    if (!IsFloat(type) || (op != ScalarOp::kMul && op != ScalarOp::kDiv)) return std::nullopt;
    for (int side = 0; side < (op == ScalarOp::kMul ? 2 : 1); ++side) {
      std::optional<Widened> found = MatchOperand(*node, side);
      if (!found) continue;
      const ValueId scales =
          found->scales == kNoValue ? editor_.Scalar(DType::kF32, 1) : found->scales;
      const ValueId factor = editor_.Cast(node->inputs[1 - side], DType::kF32);
      found->scales = editor_.Broadcast(found->scales == kNoValue && op == ScalarOp::kMul
                                            ? factor
                                            : editor_.Map(*op, {scales, factor}),
                                        editor_.shape(x));
      return found;
    }
    return std::nullopt;
  }

 private:
  std::optional<Widened> MatchOperand(const Node& node, int side) {
    if (editor_.shape(node.inputs[side]) != editor_.shape(node.output())) return std::nullopt;
    return Match(node.inputs[side]);
  }

  std::optional<Widened> ThroughView(const Node& node) {
    std::optional<Widened> found = Match(node.inputs[0]);
    if (!found) return std::nullopt;
    for (ValueId* part : {&found->codes, &found->zeros, &found->scales}) {
      if (*part != kNoValue) *part = editor_.Emit(node.op, {*part}, node.attributes);
    }
    return found;
  }

  std::optional<Widened> ThroughCast(ValueId source, DType to) {
    const DType from = editor_.dtype(source);
    const std::optional<Widened> inner = Match(source);
    if (inner && !IsFloat(editor_.dtype(inner->codes)) &&
        (IsFloat(to) || inner->scales == kNoValue)) {
      return inner;
    }
    const bool keeps_values = IsFloat(from) ? IsFloat(to) && !IsNarrowFloat(to) : true;
    return IsCodeType(from) && keeps_values ? std::optional(Widened{source}) : std::nullopt;
  }

  std::optional<Widened> Centred(const Node& node) {
    std::optional<Widened> found = MatchOperand(node, 0);
    if (!found || found->zeros != kNoValue || found->scales != kNoValue) return std::nullopt;
    const ValueId zeros = AsCodes(node.inputs[1], editor_.dtype(found->codes));
    if (zeros == kNoValue || IsFloat(editor_.dtype(zeros))) return std::nullopt;
    found->zeros = editor_.Broadcast(zeros, editor_.shape(node.output()));
    return found;
  }

  // `x` in `type` if that loses nothing, else kNoValue.
  ValueId AsCodes(ValueId x, DType type) {
    const std::optional<Widened> found = Match(x);
    if (found && found->zeros == kNoValue && found->scales == kNoValue &&
        editor_.dtype(found->codes) == type) {
      return found->codes;
    }
    const Tensor* values = editor_.Peek(x);
    for (int64_t i = 0; values != nullptr && i < values->size(); ++i) {
      const double value = values->GetAsDouble(i);
      const bool in_range = IsCompact(type) || (type == DType::kI8 ? value >= -128 && value < 128
                                                                   : value >= 0 && value < 256);
      if (!in_range || Tensor::Scalar(type, value).GetAsDouble(0) != value) return kNoValue;
    }
    return values == nullptr ? kNoValue : editor_.Cast(x, type);
  }

  Editor& editor_;
  int visits_ = 0;
};

// A reshape merges and splits axes within groups. Each group is first taken as one axis.
Ints LengthsAfterReshape(const Ints& from, const Ints& lengths, const Ints& to) {
  Ints result(to.size(), 1);
  size_t i = from.size();
  size_t j = to.size();
  while (i > 0 && j > 0) {
    const size_t from_end = i--;
    const size_t to_end = j--;
    for (int64_t a = from[i], b = to[j]; a != b;) {
      if (a < b ? i == 0 : j == 0) return result;
      if (a < b) {
        a *= from[--i];
      } else {
        b *= to[--j];
      }
    }
    int64_t length = 1;
    for (size_t k = from_end; k-- > i;) {
      const int64_t own = std::min(lengths[k], from[k]);
      length *= k == i ? own : std::gcd(own, from[k]);
      if (own < from[k]) break;
    }
    for (size_t k = to_end; k-- > j;) {
      result[k] = k == j ? length : std::gcd(length, to[k]);
      length = length % to[k] == 0 ? length / to[k] : 1;
    }
  }
  return result;
}

Ints LengthsOf(const Editor& editor, ValueId x, int& visits) {
  const Ints shape = Evaluate(editor.shape(x), {});
  Ints lengths(shape.size(), 1);
  const Node* node = editor.graph().producer(x);
  if (++visits > kMaxVisits || ElementCount(shape) == 0) return lengths;
  const auto operand = [&] { return LengthsOf(editor, node->inputs[0], visits); };
  const auto operand_shape = [&](ValueId y) { return Evaluate(editor.shape(y), {}); };
  switch (node->op) {
    case Op::kTranspose:
      return Permute(operand(), node->attributes.GetInts("perm"));
    case Op::kReshape:
      return LengthsAfterReshape(operand_shape(node->inputs[0]), operand(), shape);
    case Op::kSlice: {
      const Ints from = operand_shape(node->inputs[0]);
      lengths = operand();
      for (size_t i = 0; i < shape.size(); ++i) {
        if (lengths[i] >= from[i]) continue;
        const int64_t start = node->attributes.GetDims("starts")[i].value();
        lengths[i] = node->attributes.GetInts("steps")[i] == 1 ? std::gcd(lengths[i], start) : 1;
      }
      return lengths;
    }
    case Op::kMap:
    case Op::kBroadcast:
      lengths = shape;
      for (const ValueId input : node->inputs) {
        const Ints from = operand_shape(input);
        const Ints own = LengthsOf(editor, input, visits);
        for (size_t i = 0; i < from.size(); ++i) {
          if (own[i] >= from[i]) continue;
          lengths[i] = lengths[i] >= shape[i] ? own[i] : std::gcd(lengths[i], own[i]);
        }
      }
      return lengths;
    default:
      return lengths;
  }
}

}  // namespace

std::optional<Widened> MatchWidened(Editor& editor, ValueId x) {
  return editor.IsConstant(x) ? WidenedMatcher(editor).Match(x) : std::nullopt;
}

Ints UniformLengths(const Editor& editor, ValueId x) {
  int visits = 0;
  return LengthsOf(editor, x, visits);
}

}  // namespace thimble
