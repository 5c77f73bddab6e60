// The optimisers of the training domain. Each takes a rate and a count of steps, then its weights,
// their gradients and each kind of moment in turn, and gives the next weights and moments.
#include <array>
#include <vector>

#include "absl/functional/function_ref.h"
#include "ir/onnx/idioms.h"
#include "ir/onnx/lowerings.h"
#include "ir/status.h"

namespace thimble {
namespace {

// One weight's update. The rate and the count have its type, and the gradient includes its decay.
struct WeightUpdate {
  ValueId rate;
  ValueId count;
  ValueId gradient;
  std::vector<ValueId> moments;
};

// `direction` advances the moments, perhaps adjusts the rate, and gives what the rate multiplies.
OnnxResult UpdateWeights(OnnxCall& c, size_t moments,
                         absl::FunctionRef<ValueId(WeightUpdate&)> direction) {
  Builder& b = c.b;
  const size_t weights = (c.inputs().size() - 2) / (2 + moments);
  if (c.inputs().size() != 2 + weights * (2 + moments)) {
    return Invalid("expected ", 2 + moments, " inputs for each weight, after the first two");
  }
  for (size_t i = 0; i < weights; ++i) {
    const auto input = [&](size_t kind) { return c.In(2 + kind * weights + i); };
    const ValueId x = input(0);
    WeightUpdate update = {b.Cast(c.ScalarIn(0), b.dtype(x)), b.Cast(c.ScalarIn(1), b.dtype(x)),
                           b.Add(Times(b, x, c.Float("norm_coefficient", 0)), input(1))};
    for (size_t m = 0; m < moments; ++m) update.moments.push_back(input(2 + m));
    const ValueId step = direction(update);
    const ValueId next = b.Sub(x, b.Mul(update.rate, step));
    c.Set(i, Times(b, next, 1 - c.Float("norm_coefficient_post", 0)));
    for (size_t m = 0; m < moments; ++m) c.Set((1 + m) * weights + i, update.moments[m]);
  }
  return c.outputs()[0];
}

ValueId OverRoot(OnnxCall& c, ValueId x, ValueId squares) {
  return c.b.Div(x, Plus(c.b, c.b.Map(ScalarOp::kSqrt, {squares}), c.Float("epsilon", 1e-6F)));
}

ValueId AfterFirstStep(Builder& b, const WeightUpdate& u, ValueId later, ValueId first) {
  return b.Select(b.Map(ScalarOp::kLess, {b.ScalarLike(u.count, 0), u.count}), later, first);
}

OnnxResult Adagrad(OnnxCall& c) {
  Builder& b = c.b;
  return UpdateWeights(c, 1, [&](WeightUpdate& u) {
    u.rate = b.Div(u.rate, Plus(b, Times(b, u.count, c.Float("decay_factor", 0)), 1));
    u.moments[0] = b.Add(u.moments[0], b.Mul(u.gradient, u.gradient));
    return OverRoot(c, u.gradient, u.moments[0]);
  });
}

OnnxResult Adam(OnnxCall& c) {
  Builder& b = c.b;
  return UpdateWeights(c, 2, [&](WeightUpdate& u) {
    // Gives the share of the average that does not come from its start at 0.
    const auto average = [&](ValueId& moment, ValueId sample, double keep) {
      moment = b.Add(Times(b, moment, keep), Times(b, sample, 1 - keep));
      const ValueId power = b.Map(ScalarOp::kPow, {NumberLike(b, u.count, keep), u.count});
      const ValueId one = b.ScalarLike(power, 1);
      return AfterFirstStep(b, u, b.Sub(one, power), one);
    };
    const ValueId first = average(u.moments[0], u.gradient, c.Float("alpha", 0.9F));
    const ValueId second =
        average(u.moments[1], b.Mul(u.gradient, u.gradient), c.Float("beta", 0.999F));
    u.rate = b.Div(b.Mul(u.rate, b.Map(ScalarOp::kSqrt, {second})), first);
    return OverRoot(c, u.moments[0], u.moments[1]);
  });
}

OnnxResult Momentum(OnnxCall& c) {
  Builder& b = c.b;
  const double alpha = c.Float("alpha");
  const bool looks_ahead = c.Word("mode", {"standard", "nesterov"}) == "nesterov";
  return UpdateWeights(c, 1, [&](WeightUpdate& u) {
    const ValueId push = AfterFirstStep(b, u, Times(b, u.gradient, c.Float("beta")), u.gradient);
    u.moments[0] = b.Add(Times(b, u.moments[0], alpha), push);
    return looks_ahead ? b.Add(u.gradient, Times(b, u.moments[0], alpha)) : u.moments[0];
  });
}

constexpr auto kOptimizerOps = std::to_array<OnnxLowering>({
    {"ai.onnx.preview.training.Adagrad", Adagrad, 5, OnnxLowering::kAny,
     "decay_factor epsilon norm_coefficient"},
    {"ai.onnx.preview.training.Adam", Adam, 6, OnnxLowering::kAny,
     "alpha beta epsilon norm_coefficient norm_coefficient_post"},
    {"ai.onnx.preview.training.Momentum", Momentum, 5, OnnxLowering::kAny,
     "alpha beta mode norm_coefficient"},
});

}  // namespace

absl::Span<const OnnxLowering> OptimizerLowerings() { return kOptimizerOps; }

}  // namespace thimble
