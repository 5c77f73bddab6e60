#include "tools/cli/text.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "tools/cli/wording.h"

namespace thimble {
namespace {

std::string Ports(std::string_view title, const std::vector<OnnxPortInfo>& ports) {
  std::string text = absl::StrCat(title, "\n");
  for (const OnnxPortInfo& port : ports) {
    absl::StrAppend(&text, "  ", port.name, ": ", port.description, "\n");
  }
  return text;
}

std::string Flops(const absl::StatusOr<Dim>& flops) {
  if (!flops.ok()) return absl::StrCat("unknown: ", flops.status().message());
  if (!flops->is_static()) return flops->ToString();
  return absl::StrFormat("%d (%.3g GFLOP)", flops->value(),
                         static_cast<double>(flops->value()) / 1e9);
}

}  // namespace

std::string ToText(const InspectReport& report) {
  const OnnxModelInfo& info = report.info;
  std::string text = absl::StrCat(
      "producer  ", info.producer.empty() ? "not given" : info.producer, "\nopset     ", info.opset,
      " (IR version ", info.ir_version, ")\nweights   ", Count(info.weight_elements, "element"),
      " in ", Count(info.weight_count, "tensor"), ", ", Bytes(info.weight_bytes), "\nFLOPs     ",
      Flops(report.flops), "\n", Ports("inputs", info.inputs), Ports("outputs", info.outputs),
      "ops\n");
  std::vector<std::pair<std::string, int64_t>> ops(info.op_counts.begin(), info.op_counts.end());
  std::ranges::stable_sort(ops, std::greater(), [](const auto& op) { return op.second; });
  for (const auto& [op, count] : ops) absl::StrAppendFormat(&text, "%7d %s\n", count, op);
  return text;
}

std::string ToText(const OptReport& report) { return report.ir; }

std::string ToText(const DevicesReport& report) {
  std::string text;
  for (const DeviceInfo& device : report.devices) {
    absl::StrAppendFormat(&text, "%-9s %s\n", device.name, device.description);
  }
  if (!report.advice.empty()) absl::StrAppend(&text, "\n", report.advice, "\n");
  return text;
}

}  // namespace thimble
