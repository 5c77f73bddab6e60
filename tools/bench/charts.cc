#include "tools/bench/charts.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"

namespace thimble {
namespace {

constexpr size_t kColours = 8;  // As page.html defines.

// Cuts between characters of UTF-8.
std::string Shorten(std::string text, size_t bytes) {
  if (text.size() <= bytes) return text;
  while (bytes > 0 && (text[bytes] & 0xC0) == 0x80) --bytes;
  return text.substr(0, bytes) + "…";
}

std::string SvgText(double x, double y, std::string_view classes, std::string_view text) {
  return absl::StrFormat(R"(<text x="%.1f" y="%.1f" class="%s">%s</text>)", x, y, classes,
                         EscapeHtml(text));
}

std::string SvgLine(double x1, double y1, double x2, double y2, std::string_view classes) {
  return absl::StrFormat(R"(<line x1="%.1f" y1="%.1f" x2="%.1f" y2="%.1f" class="%s"/>)", x1, y1,
                         x2, y2, classes);
}

std::string Svg(double width, double height, std::string_view label, std::string_view body) {
  return absl::StrFormat("<svg viewBox=\"0 0 %.0f %.0f\" role=\"img\" aria-label=\"%s\">%s</svg>\n",
                         width, height, EscapeHtml(label), body);
}

// The least of 1, 2 or 5 times a power of ten that is not below `value`.
double RoundUp(double value) {
  const double power = std::pow(10, std::floor(std::log10(value)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power >= value) return factor * power;
  }
  return 10 * power;
}

}  // namespace

std::string ColourClass(size_t column) { return absl::StrCat("c", column % kColours); }

std::string RatioChart(const BenchComparison& comparison, size_t subject) {
  constexpr double kWidth = 560;
  constexpr double kCentre = 350;
  constexpr double kReach = 150;  // Leaves room for a label on the left, and figures on both sides.
  constexpr double kRow = 26;
  constexpr double kTop = 26;
  struct Bar {
    std::string label;
    std::optional<double> ratio;
    std::string peer;
  };
  std::vector<Bar> bars;
  double octaves = 1;
  for (const ComparisonRow& row : comparison.rows) {
    bars.push_back({row.label, row.cells[subject].ratio, row.best_peer});
    octaves = std::max(octaves, std::abs(std::log2(bars.back().ratio.value_or(1))));
  }
  bars.push_back({"Geometric mean", comparison.means[subject], "the best peer"});
  const int step = static_cast<int>(std::ceil(octaves / 2));
  const int ticks = static_cast<int>(std::ceil(octaves / step));
  const auto x_of = [&](double octave) { return kCentre + kReach * octave / (ticks * step); };
  const double bottom = kTop + kRow * static_cast<double>(bars.size());

  std::string body;
  for (int tick = -ticks; tick <= ticks; ++tick) {
    const double x = x_of(tick * step);
    const std::string factor = absl::StrCat(std::exp2(std::abs(tick * step)));
    absl::StrAppend(
        &body, SvgLine(x, kTop, x, bottom, tick == 0 ? "axis" : "grid"),
        SvgText(x, bottom + 14, "middle faint", tick < 0 ? "1/" + factor : factor + "×"));
  }
  const bool more = comparison.more_is_better;
  absl::StrAppend(&body, SvgText(kCentre - 8, 12, "end faint", more ? "← worse" : "← better"),
                  SvgText(kCentre + 8, 12, "faint", more ? "better →" : "worse →"));
  double y = kTop + kRow / 2;
  for (const Bar& bar : bars) {
    const std::string weight = &bar == &bars.back() ? " strong" : "";
    absl::StrAppend(&body, "<g><title>", EscapeHtml(bar.label), bar.ratio ? ", against " : "",
                    bar.ratio ? EscapeHtml(bar.peer) : "", "</title>",
                    SvgText(0, y, weight, Shorten(bar.label, 21)));
    if (bar.ratio) {
      const double x = x_of(std::log2(*bar.ratio));
      absl::StrAppendFormat(
          &body, R"(<rect x="%.1f" y="%.1f" width="%.1f" height="16" rx="2" class="%s"/>)",
          std::min(x, kCentre), y - 8, std::max(std::abs(x - kCentre), 1.0),
          (*bar.ratio > 1) == more || *bar.ratio == 1 ? "better" : "worse");
      const std::string figure = FormatRatio(*bar.ratio) + "×";
      body += x < kCentre ? SvgText(x - 6, y, "end" + weight, figure)
                          : SvgText(x + 6, y, weight, figure);
    } else {
      body += SvgText(kCentre + 6, y, "faint", "not compared");
    }
    body += "</g>";
    y += kRow;
  }
  return Svg(kWidth, bottom + 24, comparison.frameworks[subject] + " over the best peer", body);
}

std::string HistoryChart(const std::vector<HistoryLine>& lines) {
  constexpr double kLeft = 48;
  constexpr double kRight = 328;
  constexpr double kTop = 10;
  constexpr double kBottom = 140;
  std::set<std::string> times;
  double highest = 0;
  for (const HistoryLine& line : lines) {
    for (const BenchResult* point : line.points) {
      times.insert(point->time);
      highest = std::max(highest, point->measurement.median_ms);
    }
  }
  const double step = RoundUp(highest / 4);
  const int ticks = static_cast<int>(std::ceil(highest / step));
  const auto y_of = [&](double ms) { return std::lerp(kBottom, kTop, ms / (ticks * step)); };
  const auto x_of = [&](const std::string& time) {
    const auto run = static_cast<double>(std::distance(times.begin(), times.find(time)));
    return std::lerp(kLeft + 8, kRight - 8,
                     run / std::max(static_cast<double>(times.size()) - 1, 1.0));
  };

  std::string body;
  for (int tick = 0; tick <= ticks; ++tick) {
    const double y = y_of(tick * step);
    absl::StrAppend(&body, SvgLine(kLeft, y, kRight, y, tick == 0 ? "axis" : "grid"),
                    SvgText(kLeft - 6, y, "end faint", absl::StrCat(tick * step)));
  }
  absl::StrAppend(&body, SvgText(kLeft, kBottom + 14, "faint", times.begin()->substr(0, 10)),
                  SvgText(kRight, kBottom + 14, "end faint", times.rbegin()->substr(0, 10)));
  for (const HistoryLine& line : lines) {
    std::string path;
    std::string dots;
    for (const BenchResult* point : line.points) {
      const double x = x_of(point->time);
      const double y = y_of(point->measurement.median_ms);
      absl::StrAppendFormat(&path, "%s%.1f %.1f", path.empty() ? "M" : "L", x, y);
      absl::StrAppendFormat(
          &dots, "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"3.5\"><title>%s</title></circle>", x, y,
          EscapeHtml(absl::StrCat(FormatFigure(point->measurement.median_ms), " ms, ", point->time,
                                  "\n", point->framework, " ", Shorten(point->description, 200))));
    }
    // A version's latency holds until there is another.
    absl::StrAppendFormat(&body, R"(<g class="series %s"><path d="%sH%.1f"/>%s</g>)",
                          ColourClass(line.column), path, kRight - 8, dots);
  }
  return Svg(kRight + 4, kBottom + 24, "Latency across versions", body);
}

}  // namespace thimble
