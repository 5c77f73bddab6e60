#include <numbers>

#include "passes/match.h"
#include "passes/train/rules.h"

namespace thimble {
namespace {

using enum ScalarOp;

// A value of the graph with arithmetic operators, so that a rule reads as its formula.
struct Term {
  Backward* b;
  ValueId id;

  Term Number(double value) const { return {b, b->ScalarLike(id, value)}; }
};

template <typename... Rest>
Term Apply(ScalarOp op, Term first, Rest... rest) {
  return {first.b, first.b->Map(op, {first.id, rest.id...})};
}

Term operator-(Term x) { return Apply(kNeg, x); }
Term operator+(Term x, Term y) { return Apply(kAdd, x, y); }
Term operator-(Term x, Term y) { return Apply(kSub, x, y); }
Term operator*(Term x, Term y) { return Apply(kMul, x, y); }
Term operator/(Term x, Term y) { return Apply(kDiv, x, y); }
Term operator+(Term x, double number) { return x + x.Number(number); }
Term operator*(Term x, double number) { return x * x.Number(number); }
Term operator-(double number, Term x) { return x.Number(number) - x; }
Term Unless(Term condition, Term x) { return Apply(kSelect, condition, x.Number(0), x); }
Term IsZero(Term x) { return Apply(kEqual, x, x.Number(0)); }

Term GeluSlope(Term x) {
  constexpr double kRootHalf = 1 / std::numbers::sqrt2;
  const Term density = Apply(kExp, x * x * -0.5) * (std::numbers::inv_sqrtpi * kRootHalf);
  return (Apply(kErf, x * kRootHalf) * 0.5 + 0.5) + x * density;
}

// The function is x * sigmoid(2u), where u is the argument of its tanh.
Term GeluTanhSlope(Term x) {
  constexpr double kLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  constexpr double kCubic = kLinear * 0.044715;
  const Term square = x * x;
  const Term gate = Apply(kSigmoid, x * (square * kCubic + kLinear));
  return gate * ((1 - gate) * x * (square * (3 * kCubic) + kLinear) + 1);
}

// For y = op(x).
Term UnaryTerm(ScalarOp op, Term x, Term y, Term dy) {
  switch (op) {
    case kCast:
      return {x.b, x.b->Cast(dy.id, x.b->dtype(x.id))};
    case kNeg:
      return -dy;
    case kAbs:
      return dy * Apply(kSign, x);
    case kSqrt:
      return dy * 0.5 / y;
    case kExp:
      return dy * y;
    case kExpm1:
      return dy * (y + 1);
    case kLog:
      return dy / x;
    case kLog1p:
      return dy / (x + 1);
    case kSin:
      return dy * Apply(kCos, x);
    case kCos:
      return -dy * Apply(kSin, x);
    case kTan:
      return dy * (y * y + 1);
    case kAsin:
      return dy / Apply(kSqrt, 1 - x * x);
    case kAcos:
      return -dy / Apply(kSqrt, 1 - x * x);
    case kAtan:
      return dy / (x * x + 1);
    case kSinh:
      return dy * Apply(kCosh, x);
    case kCosh:
      return dy * Apply(kSinh, x);
    case kTanh:
      return dy * (1 - y * y);
    case kAsinh:
      return dy / Apply(kCosh, y);
    case kAcosh:
      return dy / Apply(kSinh, y);
    case kAtanh:
      return dy / (1 - x * x);
    case kErf:
      return dy * Apply(kExp, -(x * x)) * (2 * std::numbers::inv_sqrtpi);
    case kSigmoid:
      return dy * (y * (1 - y));
    case kGelu:
      return dy * GeluSlope(x);
    case kGeluTanh:
      return dy * GeluTanhSlope(x);
    default:
      return {x.b, x.b->Fail(absl::InternalError("a scalar op has no gradient rule"))};
  }
}

// A tie is shared, unless the other side is fixed, as ReLU's 0 is: then `x` gets nothing. That case
// reads only the result, so `x` need not be kept.
Term ExtremeTerm(ScalarOp op, Term x, Term other, Term y, Term dy) {
  const Term loses = op == kMax ? Apply(kLessEqual, y, other) : Apply(kLessEqual, other, y);
  if (!x.b->Wants(other.id)) return Unless(loses, dy);
  return Apply(kSelect, Apply(kEqual, x, other), dy * 0.5, Unless(loses, dy));
}

// For the operand `x` of y = op(x, other), or with `is_second` of y = op(other, x).
Term BinaryTerm(ScalarOp op, bool is_second, Term x, Term other, Term y, Term dy) {
  switch (op) {
    case kAdd:
      return dy;
    case kSub:
      return is_second ? -dy : dy;
    case kMul:
      return dy * other;
    case kDiv:
      return is_second ? -dy * y / x : dy / other;
    case kRem:
      return is_second ? dy * Apply(kRound, (y - other) / x) : dy;
    case kPow:
      return is_second ? Unless(IsZero(other), dy * y * Apply(kLog, other))
                       : Unless(IsZero(other), dy * other * Apply(kPow, x, other + -1));
    default:
      return ExtremeTerm(op, x, other, y, dy);
  }
}

// Whether the slope can be infinite or NaN for finite operands.
bool IsSteep(const Graph& graph, const Node& node, ScalarOp op) {
  if (op == kDiv) return !graph.value(node.inputs[1]).is_constant;
  return op == kPow || op == kSqrt || op == kExp || op == kExpm1 || op == kLog || op == kLog1p ||
         op == kAsin || op == kAcos || op == kSinh || op == kCosh || op == kAcosh || op == kAtanh;
}

}  // namespace

bool IsStepFunction(ScalarOp op) {
  return op == kSign || op == kFloor || op == kCeil || op == kRound;
}

void MapGradient(Backward& b, const Node& node, ValueId dy) {
  const ScalarOp op = *ScalarOpOf(node);
  const auto input = [&](int i) { return Term{&b, node.inputs[i]}; };
  const Term y = {&b, node.output()};
  const Term gradient = {&b, dy};
  for (int i = 0; i < Arity(op); ++i) {
    if (!b.Wants(node.inputs[i])) continue;
    Term term = gradient;
    if (op == kSelect) {
      term.id = i == 1 ? b.Where(node.inputs[0], dy) : Unless(input(0), gradient).id;
    } else if (Arity(op) == 2) {
      term = BinaryTerm(op, i == 1, input(i), input(1 - i), y, gradient);
    } else {
      term = UnaryTerm(op, input(0), y, gradient);
    }
    // ONNX ops are spelled as selects, and the side not taken must not turn a gradient into NaN.
    if (IsSteep(b.graph(), node, op)) term = Unless(IsZero(gradient), term);
    b.Give(node.inputs[i], term.id);
  }
}

}  // namespace thimble
