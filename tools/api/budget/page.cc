// Draws a memory plan.
#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "ir/io/byte_count.h"
#include "ir/quote.h"
#include "thimble/memory.h"
#include "tools/api/budget/embedded.h"

namespace thimble {
namespace {

using Kind = MemoryPlan::Block::Kind;

constexpr double kLeft = 80;
constexpr double kWidth = 940;
constexpr double kTop = 20;
constexpr double kLane = 18;

// Maps numbers to pixels.
struct Scale {
  double low, high;
  double from, to;

  template <typename Number>
  double operator()(Number value) const {
    return from + (to - from) * (static_cast<double>(value) - low) / std::max(high - low, 1e-12);
  }
};

std::string Svg(double height, std::string_view body) {
  return absl::StrFormat("<svg viewBox=\"0 0 1060 %.0f\" role=\"img\">\n%s</svg>", height, body);
}

std::string Label(double x, double y, std::string_view anchor, std::string_view text) {
  return absl::StrFormat("<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\">%s</text>\n", x, y, anchor,
                         text);
}

std::string Line(std::string_view style, double x1, double y1, double x2, double y2) {
  return absl::StrFormat("<line class=\"%s\" x1=\"%.1f\" y1=\"%.1f\" x2=\"%.1f\" y2=\"%.1f\"/>\n",
                         style, x1, y1, x2, y2);
}

std::string Rule(double y, std::string_view label) {
  return Line("grid", kLeft, y, kLeft + kWidth, y) + Label(kLeft - 8, y + 4, "end", label);
}

std::string Box(std::string_view style, double left, double right, double top, double bottom,
                std::string_view name, int64_t bytes) {
  return absl::StrFormat(
      "<rect class=\"%s\" x=\"%.2f\" y=\"%.2f\" width=\"%.2f\" height=\"%.2f\"><title>%s: %s"
      "</title></rect>\n",
      style, left, top, std::max(right - left - 0.3, 0.3), std::max(bottom - top - 0.3, 0.3),
      EscapeHtml(name), Bytes(bytes));
}

std::string StyleOf(Kind kind) { return absl::StrCat("k", static_cast<int>(kind)); }

std::string MemoryChart(const MemoryPlan& plan) {
  constexpr double kBottom = 420;
  const int64_t peak = std::max<int64_t>(plan.peak_bytes(), 1);
  // A budget far above the peak would flatten the picture.
  const bool shows_budget = plan.budget_bytes && *plan.budget_bytes / 4 <= peak;
  const int64_t top = shows_budget ? std::max(*plan.budget_bytes, peak) : peak;
  const Scale x = {0, plan.seconds, kLeft, kLeft + kWidth};
  const Scale y = {0, static_cast<double>(top), kBottom, kTop};
  const int64_t resident = plan.resident_weight_bytes + plan.resident_state_bytes;
  const int64_t base = plan.overhead_bytes + resident;

  std::string svg =
      Box("overhead", x.from, x.to, y(plan.overhead_bytes), y(0), "overhead", plan.overhead_bytes);
  svg += Box("resident", x.from, x.to, y(base), y(plan.overhead_bytes),
             "resident weights and state", resident);
  int64_t tick = 1;
  while (top / tick > 8) tick *= 2;
  for (int64_t bytes = 0; bytes <= top; bytes += tick) svg += Rule(y(bytes), Bytes(bytes));
  for (const MemoryPlan::Block& block : plan.blocks) {
    svg +=
        Box(StyleOf(block.kind), x(block.begin_seconds), x(block.end_seconds),
            y(base + block.offset + block.bytes), y(base + block.offset), block.name, block.bytes);
  }
  if (shows_budget) {
    svg += Line("budget", x.from, y(*plan.budget_bytes), x.to, y(*plan.budget_bytes));
    svg += Label(x.to, y(*plan.budget_bytes) - 6, "end", "budget");
  }
  const auto lane = [](bool is_write) { return kBottom + 10 + (is_write ? kLane + 4 : 0); };
  svg += Label(kLeft - 8, lane(false) + 13, "end", "reads");
  svg += Label(kLeft - 8, lane(true) + 13, "end", "writes");
  for (const MemoryPlan::Transfer& transfer : plan.transfers) {
    const double at = lane(transfer.is_write);
    svg += Box(StyleOf(transfer.is_write ? Kind::kSwappedIn : Kind::kStreamedWeight),
               x(transfer.begin_seconds), x(transfer.end_seconds), at, at + kLane, transfer.name,
               transfer.bytes);
  }
  const double axis = lane(true) + kLane + 18;
  for (int percent = 0; percent <= 100; percent += 25) {
    svg += Label(kLeft + kWidth * percent / 100, axis, "middle",
                 absl::StrCat(percent, percent == 50 ? "% of the run" : "%"));
  }
  return Svg(axis + 8, svg);
}

std::string CurveChart(const MemoryPlan& plan) {
  if (plan.curve.empty()) return "";
  constexpr double kBottom = 220;
  const auto log = [](int64_t bytes) { return std::log(static_cast<double>(bytes)); };
  const double worst = std::ranges::max(plan.curve, {}, &MemoryPlan::Tradeoff::slowdown).slowdown;
  const Scale x = {log(plan.curve.front().budget_bytes), log(plan.curve.back().budget_bytes), kLeft,
                   kLeft + kWidth};
  const Scale y = {1, 1 + std::max(std::ceil((worst - 1) * 5) / 5, 0.2), kBottom, kTop};
  std::string svg;
  for (int i = 0; i <= 4; ++i) {
    const double slowdown = 1 + (y.high - 1) * i / 4;
    svg += Rule(y(slowdown), absl::StrFormat("%.2f×", slowdown));
  }
  std::string points;
  for (const auto& [budget, slowdown] : plan.curve) {
    absl::StrAppendFormat(&points, "%.1f,%.1f ", x(log(budget)), y(slowdown));
    absl::StrAppendFormat(
        &svg, "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"4\"><title>%s: %.2f×</title></circle>\n",
        x(log(budget)), y(slowdown), ExactBytes(budget), slowdown);
    svg += Label(x(log(budget)), kBottom + 22, "middle", Bytes(budget));
  }
  absl::StrAppend(&svg, "<polyline points=\"", points, "\"/>\n");
  if (plan.budget_bytes && *plan.budget_bytes <= plan.curve.back().budget_bytes) {
    const double at = x(log(*plan.budget_bytes));
    svg += Line("budget", at, kTop, at, kBottom) + Label(at, kTop - 6, "middle", "budget");
  }
  return Svg(kBottom + 32, svg);
}

}  // namespace

std::string_view Name(MemoryPlan::Block::Kind kind) {
  switch (kind) {
    case Kind::kOutput:
      return "output";
    case Kind::kScratch:
      return "scratch";
    case Kind::kStreamedWeight:
      return "streamed weight";
    case Kind::kSwappedIn:
      return "swapped in";
    case Kind::kActivation:
      break;
  }
  return "activation";
}

std::string ToHtml(const MemoryPlan& plan) {
  std::string figures;
  const auto figure = [&](std::string_view name, const std::string& value) {
    absl::StrAppend(&figures, "<div><dt>", name, "</dt><dd>", value, "</dd></div>");
  };
  figure("Budget", plan.budget_bytes ? Bytes(*plan.budget_bytes) : "none");
  figure("Peak", Bytes(plan.peak_bytes()));
  figure("Minimum budget", Bytes(plan.minimum_budget_bytes));
  figure("Read in a run", Bytes(plan.bytes_read));
  figure("Written in a run", Bytes(plan.bytes_written));
  figure("Predicted time", absl::StrFormat("%.2f×", plan.slowdown));

  std::string legend;
  const auto key = [&](std::string_view style, std::string_view name) {
    absl::StrAppend(&legend, "<span class=\"key\"><b class=\"", style, "\">■</b>", name,
                    "</span> ");
  };
  for (const Kind kind : {Kind::kActivation, Kind::kOutput, Kind::kScratch, Kind::kStreamedWeight,
                          Kind::kSwappedIn}) {
    key(StyleOf(kind), Name(kind));
  }
  key("resident", "resident weights and state");
  key("overhead", "code, tables and inputs");
  const std::string step = Describe(plan.minimum_set_by);
  return absl::StrReplaceAll(
      MemoryPageFiles().at("page.html"),
      {{"{{model}}", EscapeHtml(plan.model)},
       {"{{figures}}", figures},
       {"{{legend}}", legend},
       {"{{memory}}", MemoryChart(plan)},
       {"{{minimum}}", step.empty() ? "" : "The minimum is set by " + EscapeHtml(step) + "."},
       {"{{curve}}", CurveChart(plan)}});
}

}  // namespace thimble
