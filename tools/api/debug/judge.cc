#include "tools/api/debug/judge.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "backends/cpu/cpu_target.h"
#include "ir/control.h"
#include "ir/eval/evaluator.h"
#include "ir/random.h"
#include "ir/status.h"
#include "passes/pipeline.h"
#include "tools/api/debug/difference.h"

namespace thimble {
namespace {

// Each seed is tried with its noise as drawn and negated, so that a value beside a threshold
// crosses it, on whichever side it lies.
constexpr int kNoiseSeeds = 8;
constexpr double kSlackPerSpread = 4;

// In epsilons. Long sums and vector approximations are off by several; a narrow float is computed
// in f32, and so is off by one at most.
double NoiseOf(DType dtype) { return EpsilonOf(dtype) * (BitWidth(dtype) < 32 ? 2 : 64); }

Limits UsualLimits(const Graph& unfused) {
  const DType result = unfused.type(unfused.outputs[0].value).dtype;
  if (!IsFloat(result)) return {};
  double epsilon = EpsilonOf(result);
  for (const Node& node : unfused.nodes()) {
    const Value& value = unfused.value(node.output());
    if (!value.is_constant) epsilon = std::max(epsilon, EpsilonOf(value.type.dtype));
  }
  if (epsilon < EpsilonOf(DType::kF32)) return {.relative = 1e-10, .absolute = 1e-15};
  return {.relative = std::max(1e-4, 4 * epsilon), .absolute = 1e-7};
}

enum class Rounding : uint8_t { kNone, kResult, kEachTerm };

Rounding RoundingOf(const Node& node) {
  const auto picks = [&](std::string_view key) {
    const std::string& kind = node.attributes.GetString(key);
    return kind.ends_with("min") || kind.ends_with("max") || kind == "replace";
  };
  switch (node.op) {
    case Op::kMap: {
      const ScalarOp op = node.attributes.GetProgram("program").code.back().op;
      const bool is_arithmetic = op >= ScalarOp::kAdd && op <= ScalarOp::kPow;
      return is_arithmetic || op >= ScalarOp::kSqrt ? Rounding::kResult : Rounding::kNone;
    }
    case Op::kReduce:
    case Op::kPool:
      return picks("kind") ? Rounding::kNone : Rounding::kEachTerm;
    case Op::kScatter:
      return picks("combine") ? Rounding::kNone : Rounding::kEachTerm;
    case Op::kFold:
    case Op::kScan:
    case Op::kMatMul:
      return Rounding::kEachTerm;
    default:
      return IsComposite(node.op) ? Rounding::kEachTerm : Rounding::kNone;
  }
}

class NoisyEvaluator {
 public:
  NoisyEvaluator(uint64_t seed, double sign) : random_(seed), sign_(sign) {}

  absl::StatusOr<Tensor> Run(const Graph& graph, std::vector<Tensor> inputs) {
    // The evaluator does not let us into a branch or a loop, so there the noise is on the inputs.
    if (HasControl(graph)) {
      for (Tensor& input : inputs) Disturb(input);
      ASSIGN_OR_RETURN(std::vector<Tensor> results, Evaluate(graph, inputs));
      return std::move(results[0]);
    }
    ASSIGN_OR_RETURN(const DimValues dims, BindSymbols(graph.signature(), inputs));
    std::vector<Tensor> values(graph.value_count());
    for (size_t i = 0; i < inputs.size(); ++i) values[Index(graph.inputs()[i].value)] = inputs[i];
    for (const Node& node : graph.nodes()) {
      const Rounding rounding =
          graph.value(node.output()).is_constant ? Rounding::kNone : RoundingOf(node);
      std::vector<Tensor> operands;
      for (const ValueId input : node.inputs) {
        Tensor& operand = operands.emplace_back(values[Index(input)]);
        if (rounding == Rounding::kEachTerm && !graph.value(input).is_constant) Disturb(operand);
      }
      Tensor& result = values[Index(node.output())];
      ASSIGN_OR_RETURN(result, EvaluateOp(node.op, node.attributes.Substitute(dims), operands));
      if (rounding != Rounding::kNone) Disturb(result);
    }
    return std::move(values[Index(graph.outputs[0].value)]);
  }

 private:
  // Points `tensor` to a copy, in which each element has moved by half to all of its type's noise.
  void Disturb(Tensor& tensor) {
    const double noise = sign_ * NoiseOf(tensor.dtype());
    if (noise == 0) return;
    tensor = tensor.Clone();
    for (int64_t i = 0; i < tensor.size(); ++i) {
      const double draw = random_.Real();
      const double value = tensor.GetAsDouble(i);
      tensor.SetFromDouble(i, value * (1 + noise * (draw + std::copysign(1, draw)) / 2));
      // A mask at the end of its type's range must not become an infinity.
      if (std::isinf(tensor.GetAsDouble(i))) tensor.SetFromDouble(i, value);
    }
  }

  Random random_;
  double sign_;
};

void WidenSlack(const Tensor& noisy, const Tensor& reference, std::vector<double>& slack) {
  for (int64_t i = 0; i < reference.size(); ++i) {
    const double x = noisy.GetAsDouble(i);
    const double r = reference.GetAsDouble(i);
    if (AreSame(x, r)) continue;
    const bool are_finite = std::isfinite(x) && std::isfinite(r);
    slack[i] = std::max(slack[i], are_finite ? kSlackPerSpread * std::abs(x - r)
                                             : std::numeric_limits<double>::infinity());
  }
}

}  // namespace

absl::StatusOr<Difference> Judge(const Problem& problem, const Tensor& actual,
                                 const Tolerance& tolerance) {
  ASSIGN_OR_RETURN(const std::vector<Tensor> results, Evaluate(problem.graph, problem.inputs));
  const Tensor& reference = results[0];
  if (actual == reference) return Difference();

  Graph unfused = problem.graph;
  RETURN_IF_ERROR(RunPasses(unfused, CpuTarget(), {"unfuse"}));
  const Limits usual = UsualLimits(unfused);
  const Limits limits = {tolerance.relative.value_or(usual.relative),
                         tolerance.absolute.value_or(usual.absolute)};
  Difference difference = Measure(actual, reference, limits);
  if (difference.agrees || tolerance.relative || tolerance.absolute ||
      actual.type() != reference.type()) {
    return difference;
  }

  std::vector<double> slack(reference.size());
  for (int seed = 0; seed < kNoiseSeeds; ++seed) {
    for (const double sign : {1, -1}) {
      // Noise may push an index out of range, or change a size. Such a run shows nothing.
      const auto noisy = NoisyEvaluator(seed, sign).Run(unfused, problem.inputs);
      if (noisy.ok() && noisy->shape() == reference.shape()) WidenSlack(*noisy, reference, slack);
    }
    const int64_t before = difference.mismatches;
    difference = Measure(actual, reference, limits, slack);
    if (difference.agrees) {
      difference.note = "as far as rounding can move it";
      break;
    }
    // Each seed explains most of what is rounding, so more of them would not help here.
    if (before > kNoiseSeeds && difference.mismatches == before) break;
  }
  return difference;
}

}  // namespace thimble
