#include "tools/bench/comparison.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace thimble {
namespace {

bool IsOurs(const BenchResult& result) { return result.adapter == "thimble"; }

std::optional<double> ValueOf(const BenchResult& result, BenchMetric metric) {
  if (!result.ok()) return std::nullopt;
  // Searches end at different batches, so nothing else of theirs is comparable.
  if (result.largest_batch.has_value() != (metric == BenchMetric::kBatch)) return std::nullopt;
  switch (metric) {
    case BenchMetric::kLatency:
      return result.measurement.median_ms;
    case BenchMetric::kStartup:
      return result.measurement.startup_ms;
    case BenchMetric::kMemory:
      return static_cast<double>(result.measurement.peak_rss_bytes) / (1 << 20);
    case BenchMetric::kAddedMemory:
      return static_cast<double>(
                 result.measurement.added_rss_bytes.value_or(result.measurement.peak_rss_bytes)) /
             (1 << 20);
    case BenchMetric::kBatch:
      break;
  }
  return static_cast<double>(result.batch);
}

BenchComparison Heading(BenchMetric metric) {
  switch (metric) {
    case BenchMetric::kLatency:
      return {"Latency", "ms"};
    case BenchMetric::kStartup:
      return {"Start-up", "ms"};
    case BenchMetric::kMemory:
      return {"Peak resident memory", "MiB"};
    case BenchMetric::kAddedMemory:
      return {"Peak resident memory beyond Python and its imports", "MiB"};
    case BenchMetric::kBatch:
      break;
  }
  return {"Largest batch", "items", true};
}

// The label, with whichever of threads and batch tell apart the results that share it.
std::string RowLabel(const BenchResult& result, const std::vector<BenchResult>& results) {
  bool threads_vary = false;
  bool batches_vary = false;
  for (const BenchResult& other : results) {
    if (other.label != result.label) continue;
    threads_vary |= other.threads != result.threads;
    batches_vary |= !result.largest_batch && !other.largest_batch && other.batch != result.batch;
  }
  std::string label = result.label;
  if (batches_vary) absl::StrAppend(&label, ", batch ", result.batch);
  if (threads_vary) {
    absl::StrAppend(&label, ", ", result.threads, result.threads == 1 ? " thread" : " threads");
  }
  return label;
}

void Place(const BenchResult& result, const std::string& label, BenchMetric metric,
           BenchComparison& comparison) {
  const size_t column =
      std::ranges::find(comparison.frameworks, result.framework) - comparison.frameworks.begin();
  std::vector<ComparisonRow>& rows = comparison.rows;
  auto row = std::ranges::find(rows, label, &ComparisonRow::label);
  if (row == rows.end() || row->cells[column].result != nullptr) {
    rows.push_back({row == rows.end() ? label : absl::StrCat(label, " (", result.name, ")"),
                    std::vector<ComparisonCell>(comparison.frameworks.size())});
    row = rows.end() - 1;
  }
  row->cells[column] = {&result, ValueOf(result, metric)};
}

// The column of the best value, from `first` on.
std::optional<size_t> Best(const ComparisonRow& row, size_t first, bool more_is_better) {
  std::optional<size_t> best;
  for (size_t i = first; i < row.cells.size(); ++i) {
    const std::optional<double>& value = row.cells[i].value;
    if (value && (!best || (more_is_better ? value > row.cells[*best].value
                                           : value < row.cells[*best].value))) {
      best = i;
    }
  }
  return best;
}

bool HasValue(const ComparisonCell& cell) { return cell.value.has_value(); }

void AddRatios(BenchComparison& comparison) {
  std::vector<double> logs(comparison.subjects);
  comparison.compared.resize(comparison.subjects);
  for (ComparisonRow& row : comparison.rows) {
    if (std::ranges::count_if(row.cells, HasValue) > 1) {
      row.cells[*Best(row, 0, comparison.more_is_better)].best = true;
    }
    const std::optional<size_t> peer = Best(row, comparison.subjects, comparison.more_is_better);
    if (!peer || row.cells[*peer].value <= 0) continue;
    row.best_peer = comparison.frameworks[*peer];
    for (size_t i = 0; i < comparison.subjects; ++i) {
      ComparisonCell& cell = row.cells[i];
      if (cell.value.value_or(0) <= 0) continue;
      cell.ratio = *cell.value / *row.cells[*peer].value;
      logs[i] += std::log(*cell.ratio);
      ++comparison.compared[i];
    }
  }
  comparison.means.resize(comparison.subjects);
  for (size_t i = 0; i < comparison.subjects; ++i) {
    const auto count = static_cast<double>(comparison.compared[i]);
    if (count > 0) comparison.means[i] = std::exp(logs[i] / count);
  }
}

}  // namespace

std::vector<std::string> FrameworksOf(const std::vector<BenchResult>& results) {
  std::vector<std::string> frameworks;
  for (const bool ours : {true, false}) {
    for (const BenchResult& result : results) {
      if (IsOurs(result) == ours && std::ranges::count(frameworks, result.framework) == 0) {
        frameworks.push_back(result.framework);
      }
    }
  }
  return frameworks;
}

std::vector<BenchComparison> CompareResults(const std::vector<BenchResult>& results,
                                            const std::vector<BenchMetric>& metrics) {
  std::set<std::string> ours;
  for (const BenchResult& result : results) {
    if (IsOurs(result)) ours.insert(result.framework);
  }
  std::vector<BenchComparison> comparisons;
  for (const BenchMetric metric : metrics) {
    BenchComparison comparison = Heading(metric);
    comparison.frameworks = FrameworksOf(results);
    comparison.subjects = std::max<size_t>(ours.size(), 1);
    for (const BenchResult& result : results) {
      if (result.ok() && !ValueOf(result, metric)) continue;
      Place(result, metric == BenchMetric::kBatch ? result.label : RowLabel(result, results),
            metric, comparison);
    }
    const auto has_value = [](const ComparisonRow& row) {
      return std::ranges::any_of(row.cells, HasValue);
    };
    // Rows where everything failed are shown once.
    if (!comparisons.empty()) std::erase_if(comparison.rows, std::not_fn(has_value));
    if (std::ranges::none_of(comparison.rows, has_value)) continue;
    AddRatios(comparison);
    comparisons.push_back(std::move(comparison));
  }
  return comparisons;
}

std::string FormatRatio(double ratio) {
  return ratio < 0.1 ? absl::StrFormat("%.2g", ratio) : absl::StrFormat("%.2f", ratio);
}

std::string FormatFigure(double value) {
  const int decimals = value > 0 ? 2 - static_cast<int>(std::floor(std::log10(value))) : 0;
  return absl::StrFormat("%.*f", std::clamp(decimals, 0, 6), value);
}

}  // namespace thimble
