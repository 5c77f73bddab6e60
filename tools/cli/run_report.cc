#include "tools/cli/run_report.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "tools/cli/json_values.h"
#include "tools/cli/summary.h"
#include "tools/cli/wording.h"

namespace thimble {
namespace {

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

Json FromStep(const StepProfile& step) {
  Json nodes = Json::array();
  for (const Origin& node : step.nodes)
    nodes.push_back({{"name", node.name}, {"op", node.op_type}});
  return {{"kernel", step.kernel}, {"result", step.result.ToString()},
          {"nodes", nodes},        {"ms", step.seconds * 1e3},
          {"flops", step.flops},   {"gflops_per_second", step.gflops_per_second()}};
}

}  // namespace

std::string ToText(const RunReport& report) {
  std::vector<std::string> sections;
  if (!report.outputs_saved) {
    if (report.items)
      sections.push_back(absl::StrCat("The last of ", Count(*report.items, "item"), ":\n"));
    for (const auto& [name, tensor] : report.outputs) sections.push_back(Summarize(name, tensor));
  }
  if (report.profile) sections.push_back(ProfileTables(*report.profile));
  if (report.repeats > 0 || report.profile) {
    std::string text = absl::StrFormat(
        "device     %s, %s\nload       %.3f ms\nfirst run  %.3f ms\n", report.device,
        Count(report.threads, "thread"), report.load_ms, report.first_run_ms);
    if (report.later_runs > 0) {
      absl::StrAppendFormat(&text, "median     %.3f ms over %s, the fastest %.3f ms\n",
                            report.median_ms, Count(report.later_runs, "run"), report.min_ms);
    }
    absl::StrAppend(&text, "memory     ", Bytes(report.planned_bytes), " planned, ",
                    Bytes(report.peak_rss_bytes), " resident at the peak\n");
    sections.push_back(std::move(text));
  }
  return absl::StrJoin(sections, "\n");
}

std::string ToJson(const RunReport& report) {
  Json json = {{"device", report.device},
               {"threads", report.threads},
               {"load_ms", report.load_ms},
               {"first_run_ms", report.first_run_ms},
               {"repeat", report.repeats},
               {"median_ms", report.median_ms},
               {"min_ms", report.min_ms},
               {"planned_bytes", report.planned_bytes},
               {"peak_rss_bytes", report.peak_rss_bytes},
               {"outputs", Json::array()}};
  for (const auto& [name, tensor] : report.outputs) {
    json["outputs"].push_back(FromTensor(name, tensor.type()));
  }
  if (!report.samples_ms.empty()) json["samples_ms"] = report.samples_ms;
  if (report.items) json["items"] = *report.items;
  if (report.profile) {
    json["profile"] = Json::array();
    for (const StepProfile& step : *report.profile) json["profile"].push_back(FromStep(step));
  }
  return Dump(json);
}

}  // namespace thimble
