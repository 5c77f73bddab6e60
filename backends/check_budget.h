// The part of CheckPlan that concerns the slower tier and a budget's placement.
#pragma once

#include "absl/status/status.h"
#include "ir/plan.h"

namespace thimble {

// For a step that touches a slow buffer, and whose views name buffers of the plan.
absl::Status CheckSlowStep(const Plan& plan, const Step& step);

// That each slot lies in the arena, and that none shares a byte with another that is live too.
absl::Status CheckBudget(const Plan& plan);

}  // namespace thimble
