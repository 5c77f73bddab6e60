#include "tools/cli/plan.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_format.h"
#include "exporter/paths.h"
#include "ir/io/atomic_file.h"
#include "ir/status.h"
#include "tools/cli/exports.h"
#include "tools/cli/json_values.h"
#include "tools/cli/wording.h"

namespace thimble {
namespace {

constexpr int kCurvePoints = 12;
constexpr size_t kLargestShown = 5;

absl::StatusOr<MemoryPlan> MakeMemoryPlan(const RunRequest& run, int curve_points) {
  if (IsExport(run.model)) {
    return Invalid(run.model, ": is already compiled, but an ONNX file was expected");
  }
  ASSIGN_OR_RETURN(const auto device, OpenDevice(run.device));
  ASSIGN_OR_RETURN(const Model model, Model::Load(run.model));
  ASSIGN_OR_RETURN(const MemoryBudget budget, BudgetOf(run));
  MemoryPlanOptions options = {{device, run.inputs.dims, run.inputs.max_dims, budget},
                               curve_points};
  options.compile.swap = run.swap;
  if (!run.inputs.archive && run.inputs.files.empty() && !run.inputs.random && !run.dataset) {
    return PlanMemory(model, options);
  }
  ASSIGN_OR_RETURN(const FirstInputs first, ReadFirstInputs(run, model.inputs()));
  options.compile.max_dims = first.max_dims;
  return PlanMemoryFor(model, first.inputs, options);
}

// The blocks that are live when the arena is fullest, largest first.
std::vector<MemoryPlan::Block> AtPeak(const MemoryPlan& plan) {
  std::vector<std::pair<double, int64_t>> changes;
  for (const MemoryPlan::Block& block : plan.blocks) {
    changes.emplace_back(block.begin_seconds, block.bytes);
    changes.emplace_back(block.end_seconds, -block.bytes);
  }
  std::ranges::sort(changes);
  int64_t load = 0;
  std::pair<int64_t, double> peak;
  for (const auto& [time, bytes] : changes) {
    load += bytes;
    if (load > peak.first) peak = {load, time};
  }
  std::vector<MemoryPlan::Block> live;
  for (const MemoryPlan::Block& block : plan.blocks) {
    if (block.begin_seconds <= peak.second && peak.second < block.end_seconds)
      live.push_back(block);
  }
  std::ranges::stable_sort(live, std::greater<>(), &MemoryPlan::Block::bytes);
  live.resize(std::min(live.size(), kLargestShown));
  return live;
}

}  // namespace

absl::StatusOr<MemoryPlan> PlanAndDraw(const std::optional<std::string>& html,
                                       absl::Span<const std::optional<std::string>> sources,
                                       absl::FunctionRef<absl::StatusOr<MemoryPlan>(int)> make) {
  if (!html) return make(0);
  RETURN_IF_ERROR(CheckOutputIsNoSource(*html, sources));
  ASSIGN_OR_RETURN(const auto file, AtomicFile::Create(*html));
  ASSIGN_OR_RETURN(MemoryPlan plan, make(kCurvePoints));
  RETURN_IF_ERROR(file->Write(0, ToHtml(plan)));
  RETURN_IF_ERROR(file->Commit());
  return plan;
}

absl::StatusOr<MemoryPlan> PlanCommand(const PlanRequest& request) {
  const RunRequest& run = request.run;
  RETURN_IF_ERROR(CheckWeightsSurvive(request.html, run.model));
  return PlanAndDraw(request.html, {run.model, run.dataset, run.inputs.archive},
                     [&](int curve_points) { return MakeMemoryPlan(run, curve_points); });
}

std::string ToText(const MemoryPlan& plan) {
  std::string text;
  const auto line = [&](std::string_view label, int64_t bytes, std::string_view note = "") {
    absl::StrAppendFormat(&text, "%-12s%11s%s%s\n", label, Bytes(bytes), note.empty() ? "" : "  ",
                          note);
  };
  if (plan.budget_bytes) line("budget", *plan.budget_bytes);
  line("peak", plan.peak_bytes());
  line("  overhead", plan.overhead_bytes, "allowed for code, tables and inputs");
  line("  weights", plan.resident_weight_bytes, "resident");
  if (plan.resident_state_bytes > 0) line("  state", plan.resident_state_bytes, "resident");
  line("  arena", plan.arena_bytes, "at its fullest, its largest blocks are:");
  for (const MemoryPlan::Block& block : AtPeak(plan)) {
    line("", block.bytes, absl::StrCat(Name(block.kind), ": ", block.name));
  }
  line("read", plan.bytes_read, "in each run");
  line("written", plan.bytes_written, "in each run");
  absl::StrAppendFormat(&text, "%-12s%11d  of which %d recompute\n%-12s%10.2fx  predicted\n",
                        "steps", plan.steps, plan.recomputed_steps, "slowdown", plan.slowdown);
  absl::StrAppend(&text, "\nminimum_budget_bytes ", plan.minimum_budget_bytes, " (",
                  Bytes(plan.minimum_budget_bytes), ")",
                  plan.minimum_set_by.empty() ? "" : ", set by ", Describe(plan.minimum_set_by),
                  "\n");
  return text;
}

std::string ToJson(const MemoryPlan& plan) {
  Json json = {{"budget_bytes", plan.budget_bytes ? Json(*plan.budget_bytes) : Json()},
               {"minimum_budget_bytes", plan.minimum_budget_bytes},
               {"minimum_set_by", Json::array()},
               {"planned_bytes", plan.planned_bytes},
               {"peak_bytes", plan.peak_bytes()},
               {"overhead_bytes", plan.overhead_bytes},
               {"resident_weight_bytes", plan.resident_weight_bytes},
               {"resident_state_bytes", plan.resident_state_bytes},
               {"arena_bytes", plan.arena_bytes},
               {"bytes_read", plan.bytes_read},
               {"bytes_written", plan.bytes_written},
               {"steps", plan.steps},
               {"recomputed_steps", plan.recomputed_steps},
               {"predicted_slowdown", plan.slowdown}};
  for (const Origin& node : plan.minimum_set_by) json["minimum_set_by"].push_back(node.name);
  for (const auto& [budget, slowdown] : plan.curve) {
    json["curve"].push_back({{"budget_bytes", budget}, {"predicted_slowdown", slowdown}});
  }
  return Dump(json);
}

}  // namespace thimble
