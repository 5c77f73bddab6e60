// Lays results out as models by frameworks, for every form of the report.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/bench/config.h"
#include "tools/bench/result.h"

namespace thimble {

struct ComparisonCell {
  const BenchResult* result = nullptr;
  std::optional<double> value;
  // For a subject: its value over the best peer's. Below 1 is better, unless more is better.
  std::optional<double> ratio;
  bool best = false;  // Of a row with several values.
};

struct ComparisonRow {
  std::string label;
  std::vector<ComparisonCell> cells;  // One for each framework.
  std::string best_peer;
};

struct BenchComparison {
  std::string title;  // Such as `Latency`.
  std::string unit;
  bool more_is_better = false;
  // The subjects come first: Thimble and its variants, or else just the first framework.
  std::vector<std::string> frameworks;
  size_t subjects = 0;
  std::vector<ComparisonRow> rows;
  // For each subject: the geometric mean of its ratios, and how many rows have one.
  std::vector<std::optional<double>> means;
  std::vector<size_t> compared;
};

// One for each of `metrics` that some result has. They point into `results`.
std::vector<BenchComparison> CompareResults(const std::vector<BenchResult>& results,
                                            const std::vector<BenchMetric>& metrics);

// The frameworks of `results`, each once, in the order of the columns.
std::vector<std::string> FrameworksOf(const std::vector<BenchResult>& results);

// To three significant digits, or as many as there are before the point.
std::string FormatFigure(double value);
std::string FormatRatio(double ratio);

}  // namespace thimble
