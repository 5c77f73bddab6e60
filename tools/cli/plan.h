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

// Calls `make` with the number of points for its curve, and writes the page if one is named. That
// may not be one of `sources`.
absl::StatusOr<MemoryPlan> PlanAndDraw(const std::optional<std::string>& html,
                                       absl::Span<const std::optional<std::string>> sources,
                                       absl::FunctionRef<absl::StatusOr<MemoryPlan>(int)> make);

std::string ToText(const MemoryPlan& plan);
std::string ToJson(const MemoryPlan& plan);

}  // namespace thimble
