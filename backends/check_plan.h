// Checks a plan that came from a file. With the executor's own test that each view lies in its
// buffer, these see to it that no kernel is called outside its contract, whatever the plan holds.
#pragma once

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "backends/device.h"
#include "ir/plan.h"
#include "ir/target.h"

namespace thimble {

// What is left to check of one step once its sizes are numbers.
struct StepRule {
  std::optional<Op> op;      // What it computes. Nothing for a step that only moves or steers.
  bool has_symbols = false;  // Whether its types need a second look.
  std::vector<Access> inputs;
  Access output = Access::kDense;
};

// Accepts a step only if `target` would choose its kernel for some op with its attributes and
// operand types. Gives a rule for each step. Does not look at the recipes.
absl::StatusOr<std::vector<StepRule>> CheckPlan(const Plan& plan, const Target& target);

// These require a plan that passed CheckPlan.

// Whether packing each recipe's result fills exactly its weight.
absl::Status CheckRecipes(const Plan& plan);
// Whether the buffer of each input and output has that tensor's size.
absl::Status CheckPortBuffers(const Plan& plan, const DimValues& dims);
absl::Status CheckCall(const StepRule& rule, const KernelCall& call);

}  // namespace thimble
