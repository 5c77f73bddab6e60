#include "tools/bench/tables.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace thimble {
namespace {

using Style = ReportCell::Style;
using Cells = std::vector<ReportCell>;

ReportCell Figure(const std::optional<double>& value) {
  return {value ? FormatFigure(*value) : "-"};
}

ReportCell Ratio(const std::optional<double>& ratio) { return {ratio ? FormatRatio(*ratio) : "-"}; }

std::string OneLine(std::string text) {
  std::ranges::replace_if(text, absl::ascii_iscntrl, ' ');
  return text;
}

// Counts characters, not the bytes of UTF-8.
size_t Width(std::string_view text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xC0) != 0x80; });
}

std::string ToTerminal(const ReportTable& table) {
  std::vector<size_t> widths(table.rows[0].size());
  for (const Cells& row : table.rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Width(row[i].text));
  }
  std::string text = table.title + "\n";
  for (const Cells& row : table.rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = OneLine(row[i].text);
      const std::string padding(widths[i] - Width(cell), ' ');
      absl::StrAppend(&line, "  ", i < table.text_columns ? cell + padding : padding + cell);
    }
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return text + "\n";
}

std::string EscapeMarkdown(const std::string& text) {
  std::string escaped;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    // Inside a word, an underscore is no markup.
    const bool inner =
        i > 0 && absl::ascii_isalnum(text[i - 1]) && absl::ascii_isalnum(text[i + 1]);
    if (std::string_view("\\`*[]|~").find(c) != std::string_view::npos || (c == '_' && !inner)) {
      escaped += '\\';
    }
    escaped += c;
  }
  return absl::StrReplaceAll(OneLine(escaped), {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}});
}

std::string ToMarkdown(const ReportTable& table) {
  if (table.rows.size() < 2) return "";
  std::string text = absl::StrCat("\n## ", table.title, "\n\n");
  for (const Cells& row : table.rows) {
    for (const ReportCell& cell : row) {
      const std::string_view mark = cell.style == Style::kBest ? "**" : "";
      absl::StrAppend(&text, "| ", mark, EscapeMarkdown(cell.text), mark, " ");
    }
    text += "|\n";
    if (&row != table.rows.data()) continue;
    for (size_t i = 0; i < row.size(); ++i) text += i < table.text_columns ? "| --- " : "| ---: ";
    text += "|\n";
  }
  return text;
}

}  // namespace

ReportTable ComparisonTable(const BenchComparison& comparison) {
  ReportTable table = {absl::StrCat(comparison.title, ", ", comparison.unit), {{{"Model"}}}};
  for (const std::string& framework : comparison.frameworks) table.rows[0].push_back({framework});
  Cells total(table.rows[0].size());
  total[0].text = "Geometric mean";
  std::vector<size_t> subjects;
  for (size_t i = 0; i < comparison.subjects; ++i) {
    if (!comparison.means[i]) continue;
    subjects.push_back(i);
    table.rows[0].push_back({comparison.frameworks[i] + " / best peer"});
    total.push_back(Ratio(comparison.means[i]));
    if (comparison.compared[i] < comparison.rows.size()) {
      absl::StrAppend(&total.back().text, " (", comparison.compared[i], " of ",
                      comparison.rows.size(), ")");
    }
  }
  for (const ComparisonRow& row : comparison.rows) {
    Cells& cells = table.rows.emplace_back(Cells{{row.label}});
    for (const ComparisonCell& cell : row.cells) {
      cells.push_back(Figure(cell.value));
      if (cell.value && comparison.more_is_better)
        cells.back().text = absl::StrCat(cell.result->batch);
      if (cell.best) cells.back().style = Style::kBest;
      if (cell.result != nullptr && !cell.result->ok()) cells.back() = {"failed", Style::kFailed};
    }
    for (const size_t i : subjects) cells.push_back(Ratio(row.cells[i].ratio));
  }
  table.has_total = !subjects.empty();
  if (table.has_total) table.rows.push_back(total);
  return table;
}

ReportTable DetailTable(const std::vector<BenchResult>& results) {
  ReportTable table = {"Each test",
                       {{{"Test"},
                         {"Measured"},
                         {"Checked against"},
                         {"Threads"},
                         {"Runs"},
                         {"Median, ms"},
                         {"p90"},
                         {"Mean"},
                         {"Deviation"},
                         {"Least"},
                         {"Most"},
                         {"Items/s"},
                         {"First result, ms"}}},
                       3};
  for (const BenchResult& result : results) {
    if (!result.ok()) continue;
    const BenchMeasurement& m = result.measurement;
    table.rows.push_back({{result.name},
                          {result.stored ? result.time.substr(0, 10) : "now"},
                          {result.checked_against.empty() ? "nothing" : result.checked_against},
                          {absl::StrCat(result.threads)},
                          {absl::StrCat(m.samples)},
                          Figure(m.median_ms),
                          Figure(m.p90_ms),
                          Figure(m.mean_ms),
                          Figure(m.stddev_ms),
                          Figure(m.min_ms),
                          Figure(m.max_ms),
                          Figure(m.throughput),
                          Figure(m.first_result_ms)});
  }
  return table;
}

ReportTable FailureTable(const std::vector<BenchResult>& results) {
  ReportTable table = {"Failures", {{{"Test"}, {"Reason"}}}, 2};
  for (const BenchResult& result : results) {
    if (!result.ok()) table.rows.push_back({{result.name, Style::kFailed}, {result.failure}});
  }
  return table;
}

ReportTable SetupTable(const std::vector<BenchResult>& results) {
  const BenchMachine& machine = results[0].machine;
  ReportTable table = {"Machine and versions", {{{"Part"}, {"Description"}}}, 2};
  std::set<std::pair<std::string, std::string>> seen;
  const auto add = [&](const std::string& part, const std::string& description) {
    if (description.empty() || !seen.emplace(part, description).second) return;
    table.rows.push_back({{part}, {absl::StrReplaceAll(description, {{"\n", "; "}})}});
  };
  add("CPU",
      absl::StrCat(machine.cpu, ", ", machine.usable_cores, " of ", machine.cores, " cores"));
  add("Instruction sets", absl::StrJoin(machine.instruction_sets, " "));
  add("Memory", absl::StrFormat("%.1f GiB", static_cast<double>(machine.memory_bytes) / (1 << 30)));
  add("System", machine.system);
  add("Accelerators",
      machine.accelerators.empty() ? "none" : absl::StrJoin(machine.accelerators, "\n"));
  for (const BenchResult& result : results) add(result.framework, result.description);
  for (const BenchResult& result : results) {
    for (const auto& [name, facts] : result.repositories) {
      add(name, absl::StrJoin(facts, ", ", absl::PairFormatter(" ")));
    }
  }
  return table;
}

std::string TerminalReport(const BenchConfig& config, const std::vector<BenchResult>& results) {
  std::string text;
  for (const BenchComparison& comparison : CompareResults(results, config.metrics)) {
    text += ToTerminal(ComparisonTable(comparison));
  }
  const ReportTable failures = FailureTable(results);
  return failures.rows.size() > 1 ? text + ToTerminal(failures) : text;
}

std::string MarkdownReport(const BenchConfig& config, const std::vector<BenchResult>& results) {
  std::string text = absl::StrCat("# ", EscapeMarkdown(config.title), "\n\nChannel ",
                                  EscapeMarkdown(config.channel), ", build type ",
                                  EscapeMarkdown(config.build_type), ".\n");
  for (const BenchComparison& comparison : CompareResults(results, config.metrics)) {
    text += ToMarkdown(ComparisonTable(comparison));
  }
  return absl::StrCat(text, ToMarkdown(FailureTable(results)), ToMarkdown(DetailTable(results)),
                      ToMarkdown(SetupTable(results)));
}

}  // namespace thimble
