#include <cmath>
#include <limits>
#include <optional>
#include <vector>

#include "passes/match.h"
#include "passes/simplify_rules.h"

namespace thimble {
namespace {

// `x` in the place of the node's result, whose shape another operand may have set.
ValueId InPlaceOf(Editor& editor, const Node& node, ValueId x) {
  return editor.Broadcast(x, editor.shape(node.output()));
}

// Whether op(x, number) is x for every x. Adding +0 is not: it turns -0 into +0.
bool IsNeutral(ScalarOp op, double number, DType dtype) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  switch (op) {
    case ScalarOp::kAdd:
      return number == 0 && (!IsFloat(dtype) || std::signbit(number));
    case ScalarOp::kSub:
      return number == 0 && !std::signbit(number);
    case ScalarOp::kMul:
    case ScalarOp::kDiv:
    case ScalarOp::kPow:
      return number == 1;
    case ScalarOp::kMax:
      return number == -kInfinity;
    case ScalarOp::kMin:
      return number == kInfinity;
    case ScalarOp::kAnd:
      return number == 1 && dtype == DType::kBool;
    case ScalarOp::kOr:
    case ScalarOp::kXor:
      return number == 0;
    default:
      return false;
  }
}

// The binary digits of the magnitudes that a type holds exactly.
int Digits(DType dtype) {
  switch (dtype) {
    case DType::kF64:
      return 53;
    case DType::kF32:
      return 24;
    case DType::kF16:
      return 11;
    case DType::kBF16:
      return 8;
    case DType::kBool:
      return 1;
    default:
      return BitWidth(dtype) - (IsSignedInteger(dtype) ? 1 : 0);
  }
}

bool HoldsEveryValue(DType from, DType to) {
  if (from == to) return true;
  if (IsCompact(from) || IsCompact(to)) return false;
  if (IsFloat(from)) return IsFloat(to) && BitWidth(to) > BitWidth(from);
  if (IsSignedInteger(from) && !IsSignedInteger(to) && !IsFloat(to)) return false;
  return Digits(to) >= Digits(from);
}

}  // namespace

// x * 1, x - 0, max(x, -inf) and the like => x
ValueId DropNeutralOperand(Editor& editor, const Node& node) {
  const std::optional<ScalarOp> op = ScalarOpOf(node);
  if (!op || Arity(*op) != 2) return kNoValue;
  for (const int side : {1, 0}) {
    if (side == 0 && !Commutes(*op)) break;
    const std::optional<double> number = MatchScalar(editor, node.inputs[side]);
    if (number && IsNeutral(*op, *number, editor.dtype(node.inputs[side]))) {
      return InPlaceOf(editor, node, node.inputs[1 - side]);
    }
  }
  return kNoValue;
}

// neg(neg(x)), not(not(x)) => x
ValueId CancelInvolution(Editor& editor, const Node& node) {
  const std::optional<ScalarOp> op = ScalarOpOf(node);
  if (!op || (op != ScalarOp::kNeg && op != ScalarOp::kNot)) return kNoValue;
  const Node* inner = MatchMap(editor, node.inputs[0], *op);
  return inner != nullptr ? inner->inputs[0] : kNoValue;
}

// pow(x, 2) => x * x, and alike for 3, 0.5, -0.5 and -1
// As in PyTorch and NumPy, the power 0.5 of -infinity is then NaN, where C has +infinity.
ValueId ExpandPower(Editor& editor, const Node& node) {
  if (ScalarOpOf(node) != ScalarOp::kPow) return kNoValue;
  const ValueId x = node.inputs[0];
  const std::optional<double> exponent = MatchScalar(editor, node.inputs[1]);
  ValueId power = kNoValue;
  if (exponent == 2) {
    power = editor.Mul(x, x);
  } else if (exponent == 3) {
    power = editor.Mul(editor.Mul(x, x), x);
  } else if (exponent == 0.5) {
    power = editor.Map(ScalarOp::kSqrt, {x});
  } else if (exponent == -0.5) {
    power = editor.Div(editor.ScalarLike(x, 1), editor.Map(ScalarOp::kSqrt, {x}));
  } else if (exponent == -1 && IsFloat(editor.dtype(x))) {
    power = editor.Div(editor.ScalarLike(x, 1), x);
  } else {
    return kNoValue;
  }
  return InPlaceOf(editor, node, power);
}

// select(true, a, b) => a, select(c, a, a) => a, select(not(c), a, b) => select(c, b, a)
ValueId SimplifySelect(Editor& editor, const Node& node) {
  if (ScalarOpOf(node) != ScalarOp::kSelect) return kNoValue;
  if (node.inputs[1] == node.inputs[2]) return InPlaceOf(editor, node, node.inputs[1]);
  if (const std::optional<double> condition = MatchScalar(editor, node.inputs[0])) {
    return InPlaceOf(editor, node, node.inputs[*condition != 0 ? 1 : 2]);
  }
  const Node* negation = MatchMap(editor, node.inputs[0], ScalarOp::kNot);
  if (negation == nullptr) return kNoValue;
  return editor.Select(negation->inputs[0], node.inputs[2], node.inputs[1]);
}

// cast(cast(x)) => cast(x) if the first loses nothing, and a cast to the same type => x
ValueId MergeCasts(Editor& editor, const Node& node) {
  if (ScalarOpOf(node) != ScalarOp::kCast) return kNoValue;
  const DType to = editor.dtype(node.output());
  const DType via = editor.dtype(node.inputs[0]);
  if (via == to) return node.inputs[0];
  const Node* inner = MatchMap(editor, node.inputs[0], ScalarOp::kCast);
  if (inner == nullptr || IsCompact(to)) return kNoValue;
  const DType from = editor.dtype(inner->inputs[0]);
  // An integer that is too large saturates if it comes by way of a float, and wraps if not.
  const bool saturates = IsInteger(from) && IsFloat(via) && IsInteger(to);
  if (!HoldsEveryValue(from, via) || (saturates && !HoldsEveryValue(from, to))) return kNoValue;
  return editor.Cast(inner->inputs[0], to);
}

// map(broadcast(x), y) => map(x, y), broadcast if that is smaller
ValueId SinkBroadcasts(Editor& editor, const Node& node) {
  if (node.op != Op::kMap) return kNoValue;
  std::vector<ValueId> operands = node.inputs;
  for (ValueId& operand : operands) {
    if (const Node* inner = editor.Producer(operand, Op::kBroadcast)) operand = inner->inputs[0];
  }
  if (operands == node.inputs) return kNoValue;
  return InPlaceOf(editor, node, editor.Emit(Op::kMap, operands, node.attributes));
}

}  // namespace thimble
