// Runs a plan's recipes.
#pragma once

#include <cstddef>

#include "absl/status/status.h"
#include "ir/plan.h"
#include "ir/target.h"

namespace thimble {

// Computes and packs one of the plan's weights into zeroed bytes that are aligned to 64.
absl::Status PackWeight(const Plan& plan, const PlanWeight& weight, const Target& target,
                        std::byte* destination);

// Computes and packs each weight in turn, so that only one is ever held unpacked. `destination` has
// Plan::weight_bytes zeroed bytes and is aligned to 64.
absl::Status PackWeights(const Plan& plan, const Target& target, std::byte* destination);

}  // namespace thimble
