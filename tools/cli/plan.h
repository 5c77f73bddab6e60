// The `plan` command, and its report.
#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "thimble/memory.h"
#include "tools/cli/run.h"

namespace thimble {

struct PlanRequest {
  RunRequest run;
  std::optional<std::string> html;
};

absl::StatusOr<MemoryPlan> PlanCommand(const PlanRequest& request);

std::string ToText(const MemoryPlan& plan);
std::string ToJson(const MemoryPlan& plan);

}  // namespace thimble
