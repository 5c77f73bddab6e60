// The report's charts, as SVG whose colours and fonts come from page.html.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ir/quote.h"
#include "tools/bench/comparison.h"

namespace thimble {

// The CSS class that gives the framework in this column its colour.
std::string ColourClass(size_t column);

// A bar for each of a subject's ratios and for their mean, from 1 along a logarithmic axis.
std::string RatioChart(const BenchComparison& comparison, size_t subject);

struct HistoryLine {
  size_t column = 0;
  std::vector<const BenchResult*> points;  // Oldest first.
};

// Latency over the runs of the harness. There must be a point.
std::string HistoryChart(const std::vector<HistoryLine>& lines);

}  // namespace thimble
