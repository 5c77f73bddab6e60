#include "passes/train/loss.h"

#include <string>

#include "ir/builder.h"
#include "ir/status.h"
#include "passes/train/backward.h"

namespace thimble {
namespace {

using enum ScalarOp;

void Enter(Builder& b, const char* kind, Role role) {
  b.SetOrigins({{std::string(kLossOutput), kind}}, role);
}

ValueId Total(Builder& b, const char* kind, ValueId x) {
  return Reshaped(b, b.rank(x) == 0 ? x : b.Reduce(kind, x, Axes(b.rank(x))), {});
}

Loss CrossEntropy(Builder& b, ValueId y, ValueId scale, int64_t ignore_index) {
  const Shape leading(b.shape(y).begin(), b.shape(y).end() - 1);
  const Dim rows = ElementCount(leading);
  const Dim classes = b.shape(y).back();
  const ValueId logits = Reshaped(b, y, {rows, classes});
  const ValueId labels =
      Reshaped(b, b.Input(std::string(kLabelsInput), {DType::kI64, leading}), {rows, 1});
  const ValueId ignored =
      b.Map(kEqual, {labels, b.Literal(Tensor::Of<int64_t>({}, {ignore_index}))});
  const auto unless_ignored = [&](ValueId x) { return b.Select(ignored, b.ScalarLike(x, 0), x); };

  // A gather would count a negative label from the end, so that goes out of range too.
  const ValueId is_negative = b.Map(kLess, {labels, b.ScalarLike(labels, 0)});
  const ValueId index = unless_ignored(b.Select(is_negative, b.DimScalar(classes), labels));
  b.SetOrigins({{std::string(kLabelsInput), "CrossEntropy"}});
  const ValueId right = b.Gather(logits, {Reshaped(b, b.Iota(rows), {rows, 1}), index}, 0);
  Enter(b, "CrossEntropy", Role::kForward);

  const ValueId most = b.Reduce("max", logits, {1});
  const auto powers = [&] { return b.Map(kExp, {b.Sub(logits, most)}); };
  const ValueId sum = b.Reduce("sum", powers(), {1});
  const ValueId terms = unless_ignored(b.Add(b.Sub(most, right), b.Map(kLog, {sum})));
  Loss loss = {.value = b.Mul(Total(b, "sum", terms), scale)};
  const ValueId is_best = b.Map(kEqual, {b.Reduce("argmax", logits, {1}), labels});
  loss.correct = Total(b, "sum", unless_ignored(b.Cast(is_best, DType::kI64)));

  // The powers are computed again, so that the gradient can take the place of the logits.
  Enter(b, "CrossEntropy", Role::kGradient);
  const ValueId wanted = b.Cast(b.Map(kEqual, {b.Iota(classes), labels}), b.dtype(y));
  const ValueId error = b.Sub(b.Div(powers(), sum), wanted);
  loss.gradient = Reshaped(b, unless_ignored(b.Mul(error, scale)), b.shape(y));
  return loss;
}

Loss MeanSquaredError(Builder& b, ValueId y, ValueId scale, const TensorType& labels) {
  const ValueId error = b.Sub(y, b.Cast(b.Input(std::string(kLabelsInput), labels), b.dtype(y)));
  const ValueId value = b.Mul(Total(b, "sum", b.Mul(error, error)), scale);
  Enter(b, "MeanSquaredError", Role::kGradient);
  return {.value = value, .gradient = b.Mul(error, b.Add(scale, scale))};
}

Loss MeanOfOutput(Builder& b, ValueId y, ValueId scale) {
  const ValueId value = b.Mul(Total(b, "mean", y), scale);
  Enter(b, "Mean", Role::kGradient);
  const ValueId count = b.Cast(b.DimScalar(ElementCount(b.shape(y))), b.dtype(y));
  return {.value = value, .gradient = b.Broadcast(b.Div(scale, count), b.shape(y))};
}

}  // namespace

absl::Status CheckScoredOutput(const TensorInfo& output, const LossSpec& spec) {
  const auto& [name, type] = output;
  if (!IsFloat(type.dtype)) {
    return Invalid("a loss needs floats, but the output '", name, "' is ", type);
  }
  if (spec.kind == LossSpec::Kind::kCrossEntropy &&
      (type.rank() == 0 || type.shape.back().upper_bound() < 2)) {
    return Invalid("cross-entropy needs two or more classes along the last axis, but the output '",
                   name, "' is ", type);
  }
  return absl::OkStatus();
}

absl::StatusOr<Loss> AddLoss(Graph& graph, ValueId y, const LossSpec& spec) {
  Builder b(graph);
  const bool has_classes = spec.kind == LossSpec::Kind::kCrossEntropy;
  const bool has_targets = spec.kind == LossSpec::Kind::kMeanSquaredError;
  Enter(b,
        has_classes   ? "CrossEntropy"
        : has_targets ? "MeanSquaredError"
                      : "Mean",
        Role::kForward);
  const ValueId input = b.Input(std::string(kLossScaleInput), {DType::kF32, {}});
  const ValueId wide = b.Cast(y, WideType(b.dtype(y)));
  const ValueId scale = b.Cast(input, b.dtype(wide));
  Loss loss = has_classes   ? CrossEntropy(b, wide, scale, spec.ignore_index)
              : has_targets ? MeanSquaredError(b, wide, scale, b.type(y))
                            : MeanOfOutput(b, wide, scale);
  loss.gradient = b.Cast(loss.gradient, b.dtype(y));
  RETURN_IF_ERROR(b.status());
  b.SetOrigins(graph.producer(loss.value)->origins);
  loss.value = b.Cast(loss.value, DType::kF32);
  return loss;
}

}  // namespace thimble
