// Finds the tests that have become slower than in earlier results.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/bench/result.h"

namespace thimble {

struct BenchSlowdown {
  std::string name;
  double baseline_ms = 0;
  double median_ms = 0;
  double noise_ms = 0;
};

// Compares each result with the latest success of the same name and framework in `baseline`. The
// noise is three standard errors of the difference, and at least 2% of the baseline. It is an error
// if there are successes and none of them has a baseline.
absl::StatusOr<std::vector<BenchSlowdown>> FindSlowdowns(const std::vector<BenchResult>& results,
                                                         const std::vector<BenchResult>& baseline);

}  // namespace thimble
