// The report as one HTML file, which loads nothing and runs no script.
#pragma once

#include <string>
#include <vector>

#include "tools/bench/config.h"
#include "tools/bench/result.h"

namespace thimble {

// `results` must not be empty. `history` is oldest first.
std::string HtmlReport(const BenchConfig& config, const std::vector<BenchResult>& results,
                       const std::vector<BenchResult>& history);

}  // namespace thimble
