// Draws a diff.
#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "ir/quote.h"
#include "thimble/debug.h"
#include "tools/api/debug/embedded.h"

namespace thimble {
namespace {

// One error of each tensor, on a logarithmic axis with a row below it for 0, and one above it for
// what has no finite error.
class ErrorChart {
 public:
  ErrorChart(const DiffReport& report, double Difference::* error, double height)
      : rows_(report.tensors), error_(error), height_(height) {
    double least = std::numeric_limits<double>::infinity();
    double most = 0;
    for (const ComparedTensor& row : rows_) {
      const double value = row.difference.*error_;
      if (!std::isfinite(value) || value <= 0) continue;
      least = std::min(least, value);
      most = std::max(most, value);
    }
    if (most > 0) {
      low_ = static_cast<int>(std::floor(std::log10(least)));
      high_ = std::max(low_ + 1, static_cast<int>(std::ceil(std::log10(most))));
    }
  }

  std::string Svg() const {
    std::string body = Rule(height_ - kAxis, "0");
    const int stride = 1 + (high_ - low_) * 22 / static_cast<int>(height_ - kAxis - 3 * kGap);
    for (int power = high_; power >= low_; power -= stride) {
      body += Rule(Y(std::pow(10.0, power)), absl::StrCat("1e", power));
    }
    const size_t every = (rows_.size() + 9) / 10;
    for (size_t i = 0; i < rows_.size(); i += every) {
      absl::StrAppendFormat(&body, "<text x=\"%.1f\" y=\"%.0f\" text-anchor=\"middle\">%d</text>\n",
                            X(i), height_ - 6, i + 1);
    }
    std::string line;
    std::string points;
    bool has_divergence = false;
    bool has_top = false;
    for (size_t i = 0; i < rows_.size(); ++i) {
      const ComparedTensor& row = rows_[i];
      const bool is_weight = row.kind == ComparedTensor::Kind::kWeight;
      const double value = ValueOf(row.difference);
      has_top |= !std::isfinite(value);
      if (!is_weight) absl::StrAppendFormat(&line, "%.1f,%.1f ", X(i), Y(value));
      if (!row.difference.agrees && !std::exchange(has_divergence, true)) {
        absl::StrAppendFormat(&body, "<path class=\"first\" d=\"M%.1f 0V%.0f\"/>\n", X(i),
                              height_ - kAxis);
      }
      const char* style = is_weight ? "weight" : "";
      absl::StrAppendFormat(&points,
                            "<a href=\"#t%d\"><circle class=\"%s\" cx=\"%.1f\" cy=\"%.1f\" r=\"3\">"
                            "<title>%s: %.3g</title></circle></a>\n",
                            i + 1, row.difference.agrees ? style : "parts", X(i), Y(value),
                            EscapeHtml(row.name), value);
    }
    if (has_top) body += Rule(kGap / 2, "not finite");
    return absl::StrFormat(
        "<svg viewBox=\"0 0 %.0f %.0f\" role=\"img\">\n%s<polyline points=\"%s\"/>\n%s</svg>",
        kRight + 20, height_, body, line, points);
  }

 private:
  static constexpr double kLeft = 80;
  static constexpr double kRight = 1140;
  static constexpr double kAxis = 28;
  static constexpr double kGap = 24;

  // A NaN on one side leaves no trace in the errors.
  double ValueOf(const Difference& difference) const {
    return difference.non_finite > 0 ? std::numeric_limits<double>::infinity() : difference.*error_;
  }

  double X(size_t index) const {
    return kLeft + (kRight - kLeft) * (static_cast<double>(index) + 0.5) /
                       static_cast<double>(rows_.size());
  }

  double Y(double value) const {
    if (!std::isfinite(value)) return kGap / 2;
    if (value <= 0) return height_ - kAxis;
    const double top = 1.5 * kGap;
    return top + (height_ - kAxis - kGap - top) * (high_ - std::log10(value)) / (high_ - low_);
  }

  static std::string Rule(double y, std::string_view label) {
    return absl::StrFormat(
        "<path class=\"grid\" d=\"M%.0f %.1fH%.0f\"/>"
        "<text x=\"%.0f\" y=\"%.1f\" text-anchor=\"end\">%s</text>\n",
        kLeft, y, kRight, kLeft - 8, y + 4, label);
  }

  const std::vector<ComparedTensor>& rows_;
  double Difference::* error_;
  double height_;
  // The ends of the axis, as powers of ten.
  int low_ = -8;
  int high_ = -4;
};

std::string TableRows(const DiffReport& report) {
  std::string html;
  int number = 0;
  for (const ComparedTensor& row : report.tensors) {
    const Difference& difference = row.difference;
    ++number;
    absl::StrAppendFormat(
        &html,
        "<tr id=\"t%d\"%s><td class=\"n\">%d<td>%s<small>%s</small><td class=\"n\">%s"
        "<td class=\"n\">%.2g<td class=\"n\">%.2g<td class=\"n\">%.2g<td>%s</tr>\n",
        number, difference.agrees ? "" : " class=\"parts\"", number, EscapeHtml(row.name),
        EscapeHtml(row.Place()), EscapeHtml(row.type.ToString()), difference.absolute,
        difference.relative, difference.cosine, EscapeHtml(difference.Verdict()));
  }
  return html;
}

}  // namespace

std::string ToHtml(const DiffReport& report) {
  const std::optional<ComparedTensor>& first = report.first_divergence;
  std::string details;
  if (first) {
    absl::StrAppend(&details, "It is ", EscapeHtml(first->Place()), ", and ",
                    EscapeHtml(first->difference.Verdict()), ".<br>");
  }
  for (const std::string& weight : report.differing_weights) {
    absl::StrAppend(&details, "The weight ", EscapeHtml(weight), " differs.<br>");
  }
  absl::StrAppend(&details, "Tensors compared: ", report.tensors.size(),
                  ". Only in the first: ", report.only_in_a,
                  ". Only in the second: ", report.only_in_b, ".");
  return absl::StrReplaceAll(
      DiffPageFiles().at("page.html"),
      {{"{{a}}", EscapeHtml(report.a)},
       {"{{b}}", EscapeHtml(report.b)},
       {"{{style}}", first ? "parts" : ""},
       {"{{verdict}}", first ? "First divergence: " + EscapeHtml(first->name) : "No divergence"},
       {"{{details}}", details},
       {"{{relative}}", ErrorChart(report, &Difference::relative, 300).Svg()},
       {"{{cosine}}", ErrorChart(report, &Difference::cosine, 220).Svg()},
       {"{{rows}}", TableRows(report)}});
}

}  // namespace thimble
