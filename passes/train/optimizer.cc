#include "passes/train/optimizer.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <string_view>
#include <tuple>

#include "ir/status.h"
#include "passes/train/backward.h"

namespace thimble {
namespace {

using enum ScalarOp;

class Optimizer {
 public:
  Optimizer(Builder& b, const OptimizerSpec& spec, bool accumulates) : b_(b), spec_(spec) {
    rate_ = b.Input(std::string(kLearningRateInput), {DType::kF32, {}});
    if (is_adam()) step_ = b.Input(std::string(kStepInput), {DType::kI64, {}});
    if (accumulates) apply_ = b.Input(std::string(kApplyInput), {DType::kBool, {}});
  }

  void Run(std::vector<Parameter> parameters) {
    if (apply_ != kNoValue) {
      for (Parameter& parameter : parameters) Accumulate(parameter);
    }
    if (spec_.clip_norm > 0) clip_ = ClipFactor(parameters);
    for (const Parameter& parameter : parameters) {
      const Factors& factors = FactorsIn(b_.dtype(parameter.value));
      Enter(parameter.name);
      Keep(parameter.value, is_adam() ? AdamW(parameter, factors) : Sgd(parameter, factors));
    }
  }

 private:
  // The scalars that all updates in one type share.
  struct Factors {
    ValueId rate = kNoValue;  // For AdamW, with the first moment's correction.
    ValueId clip = kNoValue;
    ValueId shrink = kNoValue;      // AdamW's weight decay.
    ValueId correction = kNoValue;  // Of the root of the second moment.
  };

  bool is_adam() const { return spec_.kind == OptimizerSpec::Kind::kAdamW; }

  void Enter(const std::string& name) {
    b_.SetOrigins({{name, is_adam() ? "AdamW" : "SGD"}}, Role::kUpdate);
  }
  ValueId Times(ValueId x, double factor) { return b_.Mul(x, b_.ScalarLike(x, factor)); }

  ValueId NewState(std::string_view prefix, const Parameter& parameter) {
    return b_.Input(absl::StrCat(prefix, parameter.name), b_.type(parameter.value));
  }

  // Makes `next` the next value of `state` if this batch ends an update, and returns what is kept.
  ValueId Keep(ValueId state, ValueId next) {
    if (apply_ != kNoValue) next = b_.Select(apply_, next, state);
    LinkState(b_, state, next);
    return next;
  }

  void Accumulate(Parameter& parameter) {
    Enter(parameter.name);
    const ValueId so_far = NewState(kAccumulatorPrefix, parameter);
    parameter.gradient = b_.Add(so_far, parameter.gradient);
    LinkState(b_, so_far, b_.Select(apply_, b_.ScalarLike(so_far, 0), parameter.gradient));
  }

  ValueId ClipFactor(const std::vector<Parameter>& parameters) {
    DType dtype = DType::kF32;
    for (const Parameter& parameter : parameters) {
      if (b_.dtype(parameter.value) == DType::kF64) dtype = DType::kF64;
    }
    ValueId total = kNoValue;
    for (const Parameter& parameter : parameters) {
      Enter(parameter.name);
      ValueId sum = b_.Mul(parameter.gradient, parameter.gradient);
      if (b_.rank(sum) > 0) sum = b_.Reduce("sum", sum, Axes(b_.rank(sum)));
      sum = b_.Cast(Reshaped(b_, sum, {}), dtype);
      total = total == kNoValue ? sum : b_.Add(total, sum);
    }
    Enter("thimble/clip_norm");
    const ValueId norm = b_.Add(b_.Map(kSqrt, {total}), b_.Scalar(dtype, 1e-6));
    return b_.Map(kMin, {b_.Div(b_.Scalar(dtype, spec_.clip_norm), norm), b_.Scalar(dtype, 1)});
  }

  const Factors& FactorsIn(DType dtype) {
    const auto [entry, is_new] = factors_.try_emplace(dtype);
    Factors& factors = entry->second;
    if (!is_new) return factors;
    Enter(std::string(kLearningRateInput));
    factors.rate = b_.Cast(rate_, dtype);
    if (clip_ != kNoValue) factors.clip = b_.Cast(clip_, dtype);
    if (!is_adam()) return factors;
    // 1 - beta^step, without the cancellation.
    const auto bias = [&](double beta) {
      return b_.Map(kNeg, {b_.Map(kExpm1, {Times(b_.Cast(step_, dtype), std::log(beta))})});
    };
    factors.shrink = b_.Sub(b_.Scalar(dtype, 1), Times(factors.rate, spec_.weight_decay));
    factors.rate = b_.Div(factors.rate, bias(spec_.beta1));
    factors.correction = b_.Div(b_.Scalar(dtype, 1), b_.Map(kSqrt, {bias(spec_.beta2)}));
    return factors;
  }

  ValueId Clipped(const Parameter& parameter, const Factors& factors) {
    return factors.clip != kNoValue ? b_.Mul(parameter.gradient, factors.clip) : parameter.gradient;
  }

  ValueId Sgd(const Parameter& parameter, const Factors& factors) {
    const auto gradient = [&] {
      const ValueId clipped = Clipped(parameter, factors);
      if (spec_.weight_decay == 0) return clipped;
      return b_.Add(clipped, Times(parameter.value, spec_.weight_decay));
    };
    ValueId direction = gradient();
    if (spec_.momentum != 0) {
      const ValueId velocity = NewState(kFirstMomentPrefix, parameter);
      direction = Keep(velocity, b_.Add(Times(velocity, spec_.momentum), direction));
      if (spec_.nesterov) {
        const ValueId ahead = Times(direction, spec_.momentum);
        direction = b_.Add(gradient(), ahead);
      }
    }
    return b_.Sub(parameter.value, b_.Mul(direction, factors.rate));
  }

  ValueId AdamW(const Parameter& parameter, const Factors& factors) {
    const auto average = [&](std::string_view prefix, double beta, bool squares) {
      const ValueId gradient = Clipped(parameter, factors);
      ValueId term = Times(gradient, 1 - beta);
      if (squares) term = b_.Mul(term, gradient);
      const ValueId moment = NewState(prefix, parameter);
      return Keep(moment, b_.Add(Times(moment, beta), term));
    };
    const ValueId first = average(kFirstMomentPrefix, spec_.beta1, /*squares=*/false);
    const ValueId second = average(kSecondMomentPrefix, spec_.beta2, /*squares=*/true);
    const ValueId root = b_.Mul(b_.Map(kSqrt, {second}), factors.correction);
    const ValueId divisor = b_.Add(root, b_.ScalarLike(root, spec_.epsilon));
    const ValueId change = b_.Mul(b_.Div(first, divisor), factors.rate);
    const ValueId value = parameter.value;
    return b_.Sub(spec_.weight_decay != 0 ? b_.Mul(value, factors.shrink) : value, change);
  }

  Builder& b_;
  const OptimizerSpec& spec_;
  ValueId rate_;
  ValueId step_ = kNoValue;
  ValueId apply_ = kNoValue;
  ValueId clip_ = kNoValue;
  std::map<DType, Factors> factors_;
};

}  // namespace

absl::Status CheckOptimizer(const OptimizerSpec& spec) {
  constexpr double kAny = std::numeric_limits<double>::infinity();
  for (const auto& [name, value, limit] : {std::tuple("the momentum", spec.momentum, kAny),
                                           {"the weight decay", spec.weight_decay, kAny},
                                           {"the norm to clip at", spec.clip_norm, kAny},
                                           {"epsilon", spec.epsilon, kAny},
                                           {"beta1", spec.beta1, 1},
                                           {"beta2", spec.beta2, 1}}) {
    if (value >= 0 && value < limit) continue;
    return Invalid(name, " is ", value, ", but must be at least 0 and ",
                   limit == kAny ? "finite" : "below 1");
  }
  if (spec.nesterov && (spec.kind != OptimizerSpec::Kind::kSgd || spec.momentum == 0)) {
    return Invalid("Nesterov's method needs SGD with a momentum");
  }
  return absl::OkStatus();
}

void LinkState(Builder& b, ValueId state, ValueId next) {
  if (!b.ok()) return;
  Graph& graph = b.graph();
  const auto input = std::ranges::find(graph.inputs(), state, &Port::value);
  graph.state.push_back(
      {static_cast<int>(input - graph.inputs().begin()), static_cast<int>(graph.outputs.size())});
  b.Output("next/" + input->name, next);
}

void AddUpdates(Builder& b, absl::Span<const Parameter> parameters, const OptimizerSpec& spec,
                bool accumulates) {
  Optimizer(b, spec, accumulates).Run({parameters.begin(), parameters.end()});
}

}  // namespace thimble
