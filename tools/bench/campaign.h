// One run of the harness: decides which tests need measuring, measures them, and records them.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/bench/config.h"
#include "tools/bench/result.h"
#include "tools/bench/workspace.h"

namespace thimble {

inline constexpr std::string_view kResultsFile = "results.jsonl";

struct BenchCampaign {
  std::vector<BenchResult> results;   // One for each test, in their order.
  std::vector<BenchResult> history;   // Everything in the workspace, oldest first.
  std::vector<std::string> problems;  // With repositories.
};

// A test's failure is part of its result. An error means that the workspace cannot be used.
absl::StatusOr<BenchCampaign> RunCampaign(const BenchConfig& config,
                                          const BenchWorkspace& workspace, bool force);

}  // namespace thimble
