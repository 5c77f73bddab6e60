#include "tools/cli/debug_report.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "tools/cli/json_values.h"
#include "tools/cli/wording.h"

namespace thimble {
namespace {

using ComparedRows = std::vector<ComparedTensor>;

// A name must not steer the terminal, or break a table's line.
std::string Printable(std::string text) {
  std::ranges::replace_if(text, [](char c) { return absl::ascii_iscntrl(c); }, '?');
  return text;
}

std::string ErrorTable(const ComparedRows& rows) {
  std::string text = "   absolute  relative    cosine  tensor\n";
  for (const ComparedTensor& row : rows) {
    const Difference& difference = row.difference;
    std::string line = absl::StrCat(row.name.empty() ? "(unnamed)" : row.name, "  ", row.type);
    if (row.kind == ComparedTensor::Kind::kWeight) line += "  weight";
    if (row.repeat != 0) absl::StrAppend(&line, "  repeat ", row.repeat);
    if (row.iteration != 1) absl::StrAppend(&line, "  iteration ", row.iteration);
    if (row.device != 0) absl::StrAppend(&line, "  device ", row.device);
    if (!difference.agrees || !difference.note.empty()) line += "  " + difference.Verdict();
    absl::StrAppendFormat(&text, "%c%10.2e%10.2e%10.2e  %s\n", difference.agrees ? ' ' : '!',
                          difference.absolute, difference.relative, difference.cosine,
                          Printable(line));
  }
  return text;
}

int64_t DifferingCount(const ComparedRows& rows) {
  return std::ranges::count_if(rows, [](const auto& row) { return !row.difference.agrees; });
}

// The first of those that differ, or else those that come closest to it.
std::string Digest(ComparedRows rows, std::string_view noun) {
  constexpr size_t kMostDiffering = 20;
  constexpr size_t kMostAgreeing = 3;
  const int64_t differing = DifferingCount(rows);
  const std::string count = Count(std::ssize(rows), noun);
  if (rows.empty()) return count + "\n\n";
  if (differing > 0) {
    std::erase_if(rows, [](const ComparedTensor& row) { return row.difference.agrees; });
  } else {
    std::ranges::stable_sort(rows, std::greater<>(),
                             [](const ComparedTensor& row) { return row.difference.relative; });
  }
  rows.resize(std::min(rows.size(), differing > 0 ? kMostDiffering : kMostAgreeing));
  return absl::StrCat(count, ", ", differing, " outside the tolerance. The ",
                      differing > 0 ? "first" : "largest errors", ":\n", ErrorTable(rows), "\n");
}

std::string DivergenceText(const ComparedTensor& row) {
  return absl::StrCat("first divergence: ", Printable(row.name.empty() ? "(unnamed)" : row.name),
                      "\n  is ", Printable(row.Place()), "\n  ", row.difference.Verdict(), "\n");
}

std::string CauseText(const Fault& fault) {
  switch (fault.cause) {
    case Fault::Cause::kKernel:
      return absl::StrCat("kernel ", fault.tensor.kernel,
                          ", whose result does not follow from its inputs");
    case Fault::Cause::kPass:
      return absl::StrCat("pass '", fault.pass, "', number ", fault.pass_number,
                          " of the pipeline, is the first to change it");
    case Fault::Cause::kLowering:
      break;
  }
  return "no kernel and no pass, which leaves views, buffers, packed weights and transfers";
}

// What is not finite becomes null.
Json RowJson(const ComparedTensor& row) {
  Json nodes = Json::array();
  for (const Origin& node : row.nodes) nodes.push_back(node.name);
  const Json type = FromTensor(row.name, row.type);
  const Difference& difference = row.difference;
  return {{"node", nodes.empty() ? Json() : nodes.front()},
          {"tensor", row.name.empty() ? Json() : Json(row.name)},
          {"kind", Name(row.kind)},
          {"nodes", nodes},
          {"kernel", row.kernel.empty() ? Json() : Json(row.kernel)},
          {"dtype", type["dtype"]},
          {"shape", type["shape"]},
          {"device", row.device},
          {"iteration", row.iteration},
          {"repeat", row.repeat},
          {"agrees", difference.agrees},
          {"absolute", difference.absolute},
          {"relative", difference.relative},
          {"cosine", difference.cosine},
          {"mismatches", difference.mismatches},
          {"non_finite", difference.non_finite},
          {"note", difference.note}};
}

Json RowsJson(const ComparedRows& rows) {
  Json list = Json::array();
  for (const ComparedTensor& row : rows) list.push_back(RowJson(row));
  return list;
}

}  // namespace

std::string ToText(const DiffReport& report) {
  std::string text = absl::StrCat(
      ErrorTable(report.tensors), "\n", Count(std::ssize(report.tensors), "tensor"), " compared, ",
      DifferingCount(report.tensors), " outside the tolerance; ", report.only_in_a, " only in ",
      report.a, ", ", report.only_in_b, " only in ", report.b, "\n");
  if (!report.first_divergence) return text + "no divergence\n";
  text += DivergenceText(*report.first_divergence);
  if (report.first_divergence->kind == ComparedTensor::Kind::kWeight) return text;
  for (const std::string& weight : report.differing_weights) {
    absl::StrAppend(&text, "  so does its weight ", Printable(weight), "\n");
  }
  return text;
}

std::string ToJson(const DiffReport& report) {
  Json first;
  if (report.first_divergence) {
    first = RowJson(*report.first_divergence);
    first["weights"] = report.differing_weights;
  }
  return Dump({{"first_divergence", first},
               {"only_in_a", report.only_in_a},
               {"only_in_b", report.only_in_b},
               {"tensors", RowsJson(report.tensors)}});
}

std::string ToText(const CheckReport& report, const std::string& command) {
  std::string text = Digest(report.steps, "step") + Digest(report.tensors, "ONNX tensor");
  if (!report.first_divergence) return text + "no divergence\n";
  const Fault& fault = *report.first_divergence;
  absl::StrAppend(&text, DivergenceText(fault.tensor), "cause: ", CauseText(fault), "\n");
  if (!fault.reproducer_error.ok()) {
    absl::StrAppend(&text, "no reproducer: ", fault.reproducer_error.message(), "\n");
  } else if (!command.empty()) {
    absl::StrAppend(&text, "reproducer of ", Count(fault.reproducer_nodes, "node"), ": ", command,
                    "\n");
  }
  return text;
}

std::string ToJson(const CheckReport& report, const std::string& command) {
  Json first;
  if (const std::optional<Fault>& fault = report.first_divergence) {
    const bool is_pass = fault->cause == Fault::Cause::kPass;
    first = RowJson(fault->tensor);
    first["cause"] = Name(fault->cause);
    first["pass"] = is_pass ? Json(fault->pass) : Json();
    first["pass_number"] = is_pass ? Json(fault->pass_number) : Json();
    first["reproducer"] = command.empty() ? Json() : Json(fault->reproducer);
    first["command"] = command.empty() ? Json() : Json(command);
    if (!fault->reproducer_error.ok()) {
      first["reproducer_error"] = fault->reproducer_error.message();
    }
  }
  return Dump({{"first_divergence", first},
               {"steps", RowsJson(report.steps)},
               {"tensors", RowsJson(report.tensors)}});
}

}  // namespace thimble
