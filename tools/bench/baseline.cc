#include "tools/bench/baseline.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/status.h"
#include "tools/bench/workspace.h"

namespace thimble {
namespace {

constexpr double kStandardErrors = 3;
// A few processes can agree closely by chance.
constexpr double kLeastNoise = 0.02;

// Runs within one process are not independent, so the processes are the sample. With only one, the
// spread of its runs has to stand in.
double SquaredStandardError(const BenchMeasurement& measurement) {
  const std::vector<double>& medians = measurement.process_medians_ms;
  if (medians.size() < 2) return std::pow(measurement.stddev_ms, 2);
  const auto count = static_cast<double>(medians.size());
  const double mean = std::reduce(medians.begin(), medians.end()) / count;
  double squares = 0;
  for (const double median : medians) squares += std::pow(median - mean, 2);
  return squares / (count - 1) / count;
}

}  // namespace

absl::StatusOr<std::vector<BenchSlowdown>> FindSlowdowns(const std::vector<BenchResult>& results,
                                                         const std::vector<BenchResult>& baseline) {
  std::vector<BenchSlowdown> slowdowns;
  bool compared = false;
  for (const BenchResult& now : results) {
    if (!now.ok()) continue;
    const auto warn = [&](std::string_view text) {
      BenchNote(absl::StrCat("warning: the baseline of ", now.name, " ", text));
    };
    const auto before = std::find_if(baseline.rbegin(), baseline.rend(), [&](const auto& old) {
      return old.ok() && old.name == now.name && old.framework == now.framework &&
             old.batch == now.batch;
    });
    if (before == baseline.rend()) {
      warn("is missing");
      continue;
    }
    compared = true;
    if (before->machine.id != now.machine.id) warn("is from another machine");
    if (before->definition != now.definition) warn("has other settings or files");
    const BenchMeasurement& a = before->measurement;
    const BenchMeasurement& b = now.measurement;
    const double noise =
        std::max(kLeastNoise * a.median_ms,
                 kStandardErrors * std::sqrt(SquaredStandardError(a) + SquaredStandardError(b)));
    if (b.median_ms - a.median_ms > noise) {
      slowdowns.push_back({now.name, a.median_ms, b.median_ms, noise});
    }
  }
  if (!compared && std::ranges::any_of(results, &BenchResult::ok)) {
    return Invalid("the baseline holds none of these tests");
  }
  return slowdowns;
}

}  // namespace thimble
