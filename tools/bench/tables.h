// The report's tables, and its forms for a terminal and as Markdown.
#pragma once

#include <string>
#include <vector>

#include "tools/bench/comparison.h"
#include "tools/bench/config.h"
#include "tools/bench/result.h"

namespace thimble {

struct ReportCell {
  enum class Style { kPlain, kBest, kFailed };

  std::string text;  // As the user wrote it: each form escapes it.
  Style style = Style::kPlain;
};

struct ReportTable {
  std::string title;
  std::vector<std::vector<ReportCell>> rows;  // The first holds the headings.
  size_t text_columns = 1;                    // The rest hold numbers.
  bool has_total = false;                     // Whether the last row sums up.
};

ReportTable ComparisonTable(const BenchComparison& comparison);
// These two have no rows but the headings if there is nothing to show.
ReportTable DetailTable(const std::vector<BenchResult>& results);
ReportTable FailureTable(const std::vector<BenchResult>& results);
// The machine, the frameworks and the repositories. `results` must not be empty.
ReportTable SetupTable(const std::vector<BenchResult>& results);

std::string TerminalReport(const BenchConfig& config, const std::vector<BenchResult>& results);
std::string MarkdownReport(const BenchConfig& config, const std::vector<BenchResult>& results);

}  // namespace thimble
