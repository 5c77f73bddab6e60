#include "passes/lower/pack_weights.h"

#include <cstring>

#include "ir/eval/evaluator.h"
#include "ir/status.h"

namespace thimble {

absl::Status PackWeight(const Plan& plan, const PlanWeight& weight, const Target& target,
                        std::byte* destination) {
  if (weight.bytes == 0) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Tensor value, EvaluateConstant(plan.recipes, weight.value));
  if (weight.packing.format.empty()) {
    std::memcpy(destination, value.data(), weight.bytes);
  } else {
    target.Pack(weight.packing, value, destination);
  }
  return absl::OkStatus();
}

absl::Status PackWeights(const Plan& plan, const Target& target, std::byte* destination) {
  for (const PlanWeight& weight : plan.weights) {
    RETURN_IF_ERROR(PackWeight(plan, weight, target, destination + weight.offset));
  }
  return absl::OkStatus();
}

}  // namespace thimble
