#include "backends/check_budget.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <vector>

#include "ir/footprint.h"
#include "ir/status.h"

namespace thimble {
namespace {

constexpr int64_t kMaxArenaBytes = int64_t{1} << 60;

bool GathersRows(const Step& step) {
  if (step.inputs.size() != 2 || step.inputs[0].type.rank() == 0) return false;
  const TensorType& table = step.inputs[0].type;
  const TensorType& indices = step.inputs[1].type;
  TensorType result = {table.dtype, indices.shape};
  result.shape.insert(result.shape.end(), table.shape.begin() + 1, table.shape.end());
  return indices.dtype == DType::kI64 && result == step.outputs[0].type;
}

}  // namespace

absl::Status CheckSlowStep(const Plan& plan, const Step& step) {
  const auto is_slow = [&](const View& view) { return plan.buffers[view.buffer].is_slow; };
  const View& result = step.outputs[0];
  if (step.kernel == kGatherRowsKernel) {
    if (GathersRows(step) && !is_slow(step.inputs[1]) && !is_slow(result) &&
        step.inputs[1].buffer != result.buffer) {
      return absl::OkStatus();
    }
  } else if (step.kernel == kTransferKernel || step.kernel == kWaitKernel) {
    if (step.inputs.size() == 1 && step.inputs[0].type == result.type &&
        is_slow(step.inputs[0]) != is_slow(result)) {
      return absl::OkStatus();
    }
  }
  return Invalid("'", step.kernel, "' cannot reach the slower tier with these operands");
}

absl::Status CheckBudget(const Plan& plan) {
  if (!plan.budget) return absl::OkStatus();
  RETURN_IF_ERROR(CheckBounded(plan.signature, plan.bounds));
  const Budget& budget = *plan.budget;
  if (budget.slots.size() != plan.buffers.size() + plan.steps.size() || budget.threads < 1 ||
      budget.arena_bytes < 0 || budget.arena_bytes > std::min(budget.bytes, kMaxArenaBytes)) {
    return Invalid("the memory budget is impossible");
  }
  // The time, whether the slot begins or ends then, and which it is.
  std::vector<std::tuple<int, bool, size_t>> events;
  for (size_t i = 0; i < budget.slots.size(); ++i) {
    const auto [offset, bytes] = budget.slots[i];
    if (offset < 0 || offset % kSlotAlignment != 0 || bytes < 0 ||
        bytes > budget.arena_bytes - offset) {
      return Invalid("a slot lies outside the arena");
    }
    const bool is_buffer = i < plan.buffers.size();
    const auto step = static_cast<int>(i - plan.buffers.size());
    const int first = is_buffer ? plan.buffers[i].first_step : step;
    const int last = is_buffer ? plan.buffers[i].last_step : step;
    if (bytes == 0 || last < first) continue;
    events.emplace_back(first, true, i);
    events.emplace_back(last + 1, false, i);
  }
  std::ranges::sort(events);
  std::map<int64_t, int64_t> begins;  // Of the live slots, by their ends.
  for (const auto& [time, is_start, index] : events) {
    const auto [offset, bytes] = budget.slots[index];
    if (!is_start) {
      begins.erase(offset + bytes);
      continue;
    }
    const auto above = begins.upper_bound(offset);
    if (above != begins.end() && above->second < offset + bytes) {
      return Invalid("two slots that are live together overlap");
    }
    begins.emplace(offset + bytes, offset);
  }
  return absl::OkStatus();
}

}  // namespace thimble
