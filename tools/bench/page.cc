#include "tools/bench/page.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "tools/bench/charts.h"
#include "tools/bench/embedded.h"
#include "tools/bench/tables.h"

namespace thimble {
namespace {

// More would not be told apart in a small chart.
constexpr size_t kMaxVersions = 40;

std::string ToHtml(const ReportTable& table) {
  std::string html = "<div class=\"scroll\"><table>\n";
  for (const std::vector<ReportCell>& row : table.rows) {
    const std::string_view tag = &row == table.rows.data() ? "th" : "td";
    html += table.has_total && &row == &table.rows.back() ? "<tr class=\"total\">" : "<tr>";
    for (size_t i = 0; i < row.size(); ++i) {
      const ReportCell::Style style = row[i].style;
      absl::StrAppendFormat(
          &html, "<%s class=\"%s%s%s\">%s</%s>", tag, i < table.text_columns ? "text" : "number",
          style == ReportCell::Style::kBest ? " best" : "",
          style == ReportCell::Style::kFailed ? " failed" : "", EscapeHtml(row[i].text), tag);
    }
    html += "</tr>\n";
  }
  return html + "</table></div>\n";
}

std::string Section(std::string_view title, std::string_view body) {
  return absl::StrCat("<section>\n<h2>", EscapeHtml(title), "</h2>\n", body, "</section>\n");
}

std::string TableSection(const ReportTable& table) {
  return table.rows.size() > 1 ? Section(table.title, ToHtml(table)) : "";
}

std::string Captioned(std::string_view caption, std::string_view chart) {
  return absl::StrCat("<figure><figcaption>", EscapeHtml(caption), "</figcaption>", chart,
                      "</figure>\n");
}

// The latest success of each version, for the same test on the same machine.
std::vector<const BenchResult*> VersionsOf(const BenchResult& result,
                                           const std::vector<BenchResult>& history) {
  std::vector<const BenchResult*> points;
  for (auto old = history.rbegin(); old != history.rend() && points.size() < kMaxVersions; ++old) {
    if (old->ok() && old->name == result.name && old->framework == result.framework &&
        old->definition == result.definition && old->machine.id == result.machine.id &&
        std::ranges::count(points, old->fingerprint, &BenchResult::fingerprint) == 0) {
      points.push_back(&*old);
    }
  }
  std::ranges::reverse(points);
  std::ranges::stable_sort(points, {}, &BenchResult::time);
  return points;
}

std::string HistorySection(const std::vector<BenchResult>& results,
                           const std::vector<BenchResult>& history) {
  std::string charts;
  for (const BenchComparison& latency : CompareResults(results, {BenchMetric::kLatency})) {
    for (const ComparisonRow& row : latency.rows) {
      std::vector<HistoryLine> lines;
      for (size_t i = 0; i < row.cells.size(); ++i) {
        if (row.cells[i].result == nullptr) continue;
        HistoryLine line = {i, VersionsOf(*row.cells[i].result, history)};
        if (!line.points.empty()) lines.push_back(std::move(line));
      }
      if (std::ranges::any_of(lines, [](const auto& line) { return line.points.size() > 1; })) {
        charts += Captioned(row.label, HistoryChart(lines));
      }
    }
  }
  constexpr std::string_view kTitle = "Latency across versions, ms";
  if (charts.empty()) {
    return Section(kTitle,
                   "<p class=\"faint\">The history starts with a test's second version.</p>\n");
  }
  std::string legend;
  const std::vector<std::string> frameworks = FrameworksOf(results);
  for (size_t i = 0; i < frameworks.size(); ++i) {
    absl::StrAppendFormat(&legend, "<span><i class=\"%s\"></i>%s</span>", ColourClass(i),
                          EscapeHtml(frameworks[i]));
  }
  return Section(kTitle, absl::StrCat("<p class=\"legend\">", legend,
                                      "</p>\n<div class=\"history\">", charts, "</div>\n"));
}

}  // namespace

std::string HtmlReport(const BenchConfig& config, const std::vector<BenchResult>& results,
                       const std::vector<BenchResult>& history) {
  std::string cards;
  std::string sections = TableSection(FailureTable(results));
  for (const BenchComparison& comparison : CompareResults(results, config.metrics)) {
    std::string charts;
    for (size_t i = 0; i < comparison.subjects; ++i) {
      const std::optional<double>& mean = comparison.means[i];
      if (!mean) continue;
      const std::string caption = comparison.frameworks[i] + " over the best peer";
      charts += Captioned(caption, RatioChart(comparison, i));
      absl::StrAppendFormat(&cards,
                            "<div class=\"card\"><h2>%s</h2><b class=\"%s\">%s×</b>"
                            "<p>%s, geometric mean of %d</p></div>\n",
                            comparison.title,
                            (*mean > 1) == comparison.more_is_better ? "better" : "worse",
                            FormatRatio(*mean), EscapeHtml(caption), comparison.compared[i]);
    }
    const ReportTable table = ComparisonTable(comparison);
    sections += Section(
        table.title, absl::StrCat("<div class=\"comparison\">", charts, ToHtml(table), "</div>\n"));
  }
  absl::StrAppend(&sections, HistorySection(results, history), TableSection(DetailTable(results)),
                  TableSection(SetupTable(results)));

  const auto failed = std::ranges::count(results, false, &BenchResult::ok);
  const auto stored = std::ranges::count(results, true, &BenchResult::stored);
  const std::string summary = absl::StrFormat(
      "%s · %s · %s · %d measured, %d stored, %d failed · %s", config.channel, config.build_type,
      results[0].machine.cpu, std::ssize(results) - failed - stored, stored, failed,
      std::ranges::max(results, {}, &BenchResult::time).time);
  // One pass, so that a name which looks like a slot stays text.
  return absl::StrReplaceAll(BenchPageFiles().at("page.html"),
                             {{"{{title}}", EscapeHtml(config.title)},
                              {"{{summary}}", EscapeHtml(summary)},
                              {"{{cards}}", cards},
                              {"{{sections}}", sections}});
}

}  // namespace thimble
