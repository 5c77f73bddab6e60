#include "tools/api/budget/report.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ir/status.h"
#include "passes/pipeline.h"
#include "tools/api/budget/overhead.h"
#include "tools/api/executable_state.h"
#include "tools/api/model_state.h"
#include "tools/api/no_throw.h"

namespace thimble {
namespace {

using Kind = MemoryPlan::Block::Kind;

constexpr int64_t kNoLimit = int64_t{1} << 60;
constexpr int kMaxCurvePoints = 1000;

// For each buffer, a name of what it holds, or else of the first step that uses it.
std::vector<std::string> BufferNames(const Plan& plan) {
  std::vector<std::string> names(plan.buffers.size());
  for (const Step& step : plan.steps) {
    for (const auto* views : {&step.inputs, &step.outputs}) {
      for (const View& view : *views) {
        if (!view.names.empty()) names[view.buffer] = view.names.front().name;
        if (names[view.buffer].empty()) names[view.buffer] = Describe(step.origins);
      }
    }
  }
  return names;
}

void Draw(const Plan& plan, const std::vector<double>& starts, MemoryPlan& report) {
  const std::vector<std::string> names = BufferNames(plan);
  std::vector<Kind> kinds(plan.buffers.size(), Kind::kActivation);
  std::vector<size_t> under_way(plan.buffers.size());
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const Step& step = plan.steps[i];
    const int to = step.outputs[0].buffer;
    if (const Slot slot = plan.budget->slots[plan.buffers.size() + i]; slot.bytes > 0) {
      report.blocks.push_back({Kind::kScratch, Describe(step.origins), slot.offset, slot.bytes,
                               starts[i], starts[i + 1]});
    }
    if (step.kernel == kWaitKernel && step.inputs[0].buffer != to) {
      report.transfers[under_way[to]].end_seconds = starts[i + 1];
    }
    if (step.kernel != kTransferKernel) {
      report.steps += step.kernel == kWaitKernel ? 0 : 1;
      continue;
    }
    const int from = step.inputs[0].buffer;
    const bool is_write = plan.buffers[to].is_slow;
    kinds[to] =
        plan.buffers[from].kind == Buffer::Kind::kWeight ? Kind::kStreamedWeight : Kind::kSwappedIn;
    under_way[to] = report.transfers.size();
    report.transfers.push_back(
        {is_write, names[is_write ? from : to], BufferBytes(plan, to), starts[i]});
  }
  for (size_t i = 0; i < plan.buffers.size(); ++i) {
    const Buffer& buffer = plan.buffers[i];
    const Slot slot = plan.budget->slots[i];
    if (slot.bytes == 0) continue;
    report.blocks.push_back({buffer.kind == Buffer::Kind::kOutput ? Kind::kOutput : kinds[i],
                             names[i], slot.offset, slot.bytes, starts[buffer.first_step],
                             starts[std::min<size_t>(buffer.last_step + 1, plan.steps.size())]});
  }
}

absl::StatusOr<MemoryPlan> DescribeGraph(Graph graph, const ModelState& model,
                                         const MemoryPlanOptions& options) {
  const CompileOptions& compile = options.compile;
  ASSIGN_OR_RETURN(const auto device, DeviceOrCpu(compile.device));
  RETURN_IF_ERROR(Optimize(graph, device->target()));
  ASSIGN_OR_RETURN(BudgetPlanner planner, PlannerFor(std::move(graph), *device, compile));
  ASSIGN_OR_RETURN(MemoryPlan report, DescribeMemory(std::move(planner), options.curve_points));
  report.model = model.name;
  return report;
}

}  // namespace

absl::StatusOr<MemoryPlan> DescribeMemory(BudgetPlanner planner, int curve_points) {
  if (curve_points < 0 || curve_points > kMaxCurvePoints) {
    return Invalid("a curve has from 0 to ", kMaxCurvePoints, " points, not ", curve_points);
  }
  const int64_t bytes = planner.budget().bytes;
  planner.KeepSplits();
  ASSIGN_OR_RETURN(const Estimate whole, planner.EstimateFor(kNoLimit));
  ASSIGN_OR_RETURN(const FittedPlan fitted, planner.Fit(bytes > 0 ? bytes : kNoLimit));
  ASSIGN_OR_RETURN(Minimum least, planner.Least());
  const auto slowdown = [&](double seconds) {
    return whole.seconds > 0 ? std::max(seconds / whole.seconds, 1.0) : 1;
  };
  const Footprint footprint = FootprintOf(fitted.plan);
  const Forecast forecast = ForecastRun(fitted.plan, planner.machine());
  MemoryPlan report = {
      .budget_bytes = bytes > 0 ? std::optional(bytes) : std::nullopt,
      .minimum_budget_bytes = least.bytes,
      .minimum_set_by = std::move(least.set_by),
      .overhead_bytes = fitted.overhead,
      .resident_weight_bytes = footprint.weights,
      .resident_state_bytes = footprint.state,
      .arena_bytes = footprint.arena,
      .planned_bytes = footprint.weights + footprint.state + fitted.plan.budget->arena_bytes,
      .recomputed_steps = fitted.recomputed_steps,
      .bytes_read = forecast.bytes_read,
      .bytes_written = forecast.bytes_written,
      .seconds = forecast.seconds(),
      .slowdown = slowdown(fitted.seconds)};
  Draw(fitted.plan, forecast.starts, report);

  const auto low = static_cast<double>(least.bytes);
  const auto high = std::max(low, static_cast<double>(whole.bytes));
  for (int i = 0; i < curve_points && low > 0; ++i) {
    const double share = i / std::max(curve_points - 1.0, 1.0);
    const int64_t budget =
        std::max<int64_t>(least.bytes, std::ceil(low * std::pow(high / low, share)));
    ASSIGN_OR_RETURN(const Estimate other, planner.EstimateFor(budget));
    report.curve.push_back({budget, slowdown(other.seconds)});
  }
  return report;
}

absl::StatusOr<MemoryPlan> PlanMemory(const Model& model, const MemoryPlanOptions& options) {
  return NoThrow([&]() -> absl::StatusOr<MemoryPlan> {
    const ModelState& state = ModelState::Of(model);
    RETURN_IF_ERROR(state.CheckOptions(options.compile));
    ASSIGN_OR_RETURN(Graph graph,
                     state.Import({.dims = options.compile.dims, .straight_line = true}));
    return WithContext(DescribeGraph(std::move(graph), state, options), state.name);
  });
}

absl::StatusOr<MemoryPlan> PlanMemoryFor(const Model& model, const TensorMap& inputs,
                                         const MemoryPlanOptions& options) {
  return NoThrow([&]() -> absl::StatusOr<MemoryPlan> {
    const ModelState& state = ModelState::Of(model);
    ASSIGN_OR_RETURN(SpecialGraph special, ImportFor(state, inputs, options.compile));
    return WithContext(DescribeGraph(std::move(special.graph), state, options), state.name);
  });
}

}  // namespace thimble
