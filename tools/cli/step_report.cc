#include "tools/cli/step_report.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "tools/cli/wording.h"

namespace thimble {
namespace {

// The columns that steps and totals share.
std::string Cost(const StepProfile& step, double total_seconds) {
  return absl::StrFormat("%10.3f %6.1f%% %8s", step.seconds * 1e3,
                         total_seconds > 0 ? 100 * step.seconds / total_seconds : 0,
                         step.flops > 0 ? absl::StrFormat("%.1f", step.gflops_per_second()) : "-");
}

std::string KernelOf(const StepProfile& step) {
  return step.host_reason.empty() ? step.kernel : absl::StrCat(step.kernel, " (host)");
}

Json FromNodes(const std::vector<Origin>& origins) {
  Json nodes = Json::array();
  for (const Origin& node : origins) nodes.push_back({{"name", node.name}, {"op", node.op_type}});
  return nodes;
}

Json FromStep(const StepProfile& step) {
  return {{"kernel", step.kernel},
          {"result", step.result.ToString()},
          {"nodes", FromNodes(step.nodes)},
          {"ms", step.seconds * 1e3},
          {"flops", step.flops},
          {"gflops_per_second", step.gflops_per_second()},
          {"on_host", !step.host_reason.empty()}};
}

}  // namespace

std::string HostSteps(const std::vector<HostStep>& steps) {
  std::string text = absl::StrCat(Count(std::ssize(steps), "step"), " ran on the host:\n");
  for (const auto& [kernel, nodes, reason] : steps) {
    absl::StrAppend(&text, "  ", kernel, nodes.empty() ? "" : " for ", Describe(nodes), ": ",
                    reason, "\n");
  }
  return text;
}

std::string ProfileTables(const std::vector<StepProfile>& steps) {
  StepProfile total;
  std::map<std::string, StepProfile> by_kernel;
  for (const StepProfile& step : steps) {
    for (StepProfile* sum : {&total, &by_kernel[KernelOf(step)]}) {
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
                          KernelOf(steps[i]), steps[i].result.ToString(), nodes);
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

Json FromHostSteps(const std::vector<HostStep>& steps) {
  Json json = Json::array();
  for (const auto& [kernel, nodes, reason] : steps) {
    json.push_back({{"kernel", kernel}, {"nodes", FromNodes(nodes)}, {"reason", reason}});
  }
  return json;
}

Json FromProfile(const std::vector<StepProfile>& steps) {
  Json json = Json::array();
  for (const StepProfile& step : steps) json.push_back(FromStep(step));
  return json;
}

}  // namespace thimble
