// The steps of loading an export that running it, describing it and packing for it share.
#pragma once

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "backends/check_plan.h"
#include "exporter/executable_file.h"
#include "ir/plan.h"
#include "ir/target.h"

namespace thimble {

struct CheckedPlan {
  Plan plan;  // Without recipes.
  const Target* target;
  std::vector<StepRule> rules;
};

// Errors call the file `name`.
absl::StatusOr<CheckedPlan> DecodeAndCheck(const ExecutableFile& executable, std::string_view name);

}  // namespace thimble
