#include "passes/lower/pack_weights.h"

#include <cstring>

#include "ir/eval/evaluator.h"
#include "ir/status.h"

namespace thimble {

absl::Status PackWeights(const Plan& plan, const Target& target, std::byte* destination) {
  for (const PlanWeight& weight : plan.weights) {
    if (weight.bytes == 0) continue;
    ASSIGN_OR_RETURN(const Tensor value, EvaluateConstant(plan.recipes, weight.value));
    if (weight.packing.format.empty()) {
      std::memcpy(destination + weight.offset, value.data(), weight.bytes);
    } else {
      target.Pack(weight.packing, value, destination + weight.offset);
    }
  }
  return absl::OkStatus();
}

}  // namespace thimble
