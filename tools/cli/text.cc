#include "tools/cli/text.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "tools/cli/summary.h"

namespace thimble {
namespace {

std::string Bytes(int64_t bytes) {
  if (bytes < 1024) return absl::StrCat(bytes, " bytes");
  const auto kibibytes = static_cast<double>(bytes) / 1024;
  if (kibibytes < 1024) return absl::StrFormat("%.1f KiB", kibibytes);
  return absl::StrFormat("%.1f MiB", kibibytes / 1024);
}

std::string Count(int64_t count, std::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

// The columns that steps and totals share.
std::string Cost(const StepProfile& step, double total_seconds) {
  return absl::StrFormat("%10.3f %6.1f%% %8s", step.seconds * 1e3,
                         total_seconds > 0 ? 100 * step.seconds / total_seconds : 0,
                         step.flops > 0 ? absl::StrFormat("%.1f", step.gflops_per_second()) : "-");
}

std::string ProfileTables(const std::vector<StepProfile>& steps) {
  StepProfile total;
  std::map<std::string, StepProfile> by_kernel;
  for (const StepProfile& step : steps) {
    for (StepProfile* sum : {&total, &by_kernel[step.kernel]}) {
      sum->seconds += step.seconds;
      sum->flops += step.flops;
    }
  }
  const std::string columns = absl::StrFormat("%10s %7s %8s", "ms", "share", "GFLOP/s");
  std::string text =
      absl::StrFormat("step %s  %-16s %-24s ONNX nodes\n", columns, "kernel", "result");
  for (size_t i = 0; i < steps.size(); ++i) {
    const auto nodes =
        absl::StrJoin(steps[i].nodes, ", ", [](std::string* out, const Origin& node) {
          absl::StrAppend(out, node.name, " (", node.op_type, ")");
        });
    absl::StrAppendFormat(&text, "%4d %s  %-16s %-24s %s\n", i, Cost(steps[i], total.seconds),
                          steps[i].kernel, steps[i].result.ToString(), nodes);
  }

  std::vector<std::pair<std::string, StepProfile>> kernels(by_kernel.begin(), by_kernel.end());
  std::ranges::sort(kernels, std::greater(),
                    [](const auto& entry) { return entry.second.seconds; });
  kernels.emplace_back("all", total);
  absl::StrAppend(&text, "\n     ", columns, "  kernel\n");
  for (const auto& [kernel, sum] : kernels) {
    absl::StrAppend(&text, "     ", Cost(sum, total.seconds), "  ", kernel, "\n");
  }
  return text;
}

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

std::string ToText(const RunReport& report) {
  std::vector<std::string> sections;
  if (!report.outputs_saved) {
    for (const auto& [name, tensor] : report.outputs) sections.push_back(Summarize(name, tensor));
  }
  if (report.profile) sections.push_back(ProfileTables(*report.profile));
  if (report.repeats > 0 || report.profile) {
    std::string text = absl::StrFormat(
        "device     %s, %s\nload       %.3f ms\nfirst run  %.3f ms\n", report.device,
        Count(report.threads, "thread"), report.load_ms, report.first_run_ms);
    if (report.repeats > 0) {
      absl::StrAppendFormat(&text, "median     %.3f ms over %s, the fastest %.3f ms\n",
                            report.median_ms, Count(report.repeats, "run"), report.min_ms);
    }
    absl::StrAppend(&text, "memory     ", Bytes(report.planned_bytes), " planned, ",
                    Bytes(report.peak_rss_bytes), " resident at the peak\n");
    sections.push_back(std::move(text));
  }
  return absl::StrJoin(sections, "\n");
}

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
  for (const auto& [name, description] : report.devices) {
    absl::StrAppend(&text, name, "  ", description, "\n");
  }
  return text;
}

}  // namespace thimble
