// Check, with any passes.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/target.h"
#include "thimble/debug.h"
#include "tools/api/debug/segment.h"

namespace thimble {

struct Stage {
  std::string name;
  std::function<absl::Status(Graph&, const Target&)> run;
};

// One for each pass that compiling runs.
std::vector<Stage> DefaultStages();

// For a graph that no pass has touched. A symbol with no bound in `options` is bounded by its size.
absl::StatusOr<CheckReport> CheckProblem(const Problem& problem, const CheckOptions& options,
                                         const std::vector<Stage>& stages);

}  // namespace thimble
