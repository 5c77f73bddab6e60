#include "tools/api/budget/exports.h"

#include <algorithm>
#include <utility>

#include "backends/arena.h"
#include "ir/footprint.h"
#include "ir/io/byte_count.h"
#include "ir/largest.h"
#include "ir/status.h"
#include "tools/api/budget/overhead.h"
#include "tools/api/devices.h"
#include "tools/api/executable_state.h"

namespace thimble {
namespace {

absl::Status CheckSizesAreBounded(const Plan& plan) {
  if (std::ranges::any_of(plan.steps, [](const Step& step) { return IsControl(step); })) {
    return absl::FailedPreconditionError(
        "has a branch, a loop or a size that the run decides, so it cannot hold a memory budget; "
        "compile it with that budget");
  }
  const absl::Status bounded = CheckBounded(plan.signature, plan.bounds);
  return bounded.ok() ? bounded : Invalid(bounded.message(), "; compile it with one");
}

absl::StatusOr<Budget> PlaceWhole(const CheckedPlan& checked, const Device& device, int threads) {
  const Plan& plan = checked.plan;
  RETURN_IF_ERROR(CheckSizesAreBounded(plan));
  ASSIGN_OR_RETURN(const std::vector<Ints> scratch,
                   ScratchOn(device, plan, threads, checked.rules));
  LargestSizes largest(plan.bounds);
  std::vector<Lifetime> slots = SlotsOf(plan);
  for (size_t i = 0; i < plan.buffers.size(); ++i) {
    if (InArena(plan.buffers[i])) slots[i].size = largest.Of(plan.buffers[i].bytes);
  }
  for (size_t i = 0; i < scratch.size(); ++i) slots[plan.buffers.size() + i].size = scratch[i][0];
  return PlaceSlots(std::move(slots), {.max_block_bytes = device.memory().max_block_bytes,
                                       .alignment = SlotAlignment(IsForCpu(plan))});
}

}  // namespace

absl::Status HoldToBudget(CheckedPlan& checked, const MemoryBudget& budget, const Device* device) {
  RETURN_IF_ERROR(CheckBudgetFields(budget));
  Plan& plan = checked.plan;
  MemoryBudget used = budget;
  used.threads = ThreadsOrCores(budget.threads);
  const bool had_budget = plan.budget.has_value();
  if (had_budget) {
    used.threads = std::min(used.threads, plan.budget->threads);
  } else {
    ASSIGN_OR_RETURN(const auto offline, OfflineDevice(plan.target));
    const bool is_its_device = device != nullptr && &device->target() == checked.target;
    ASSIGN_OR_RETURN(plan.budget,
                     PlaceWhole(checked, is_its_device ? *device : *offline, used.threads));
    plan.budget->bytes = budget.bytes;
    plan.budget->threads = used.threads;
  }
  const int64_t need = RunOverhead(plan, used) + FootprintOf(plan).total();
  if (need > budget.bytes) {
    return absl::ResourceExhaustedError(absl::StrCat("needs a memory budget of ", ExactBytes(need),
                                                     " here, but has ", ExactBytes(budget.bytes),
                                                     "; compile it with that budget"));
  }
  if (!had_budget) plan.budget->arena_bytes += (budget.bytes - need) / kPageBytes * kPageBytes;
  return absl::OkStatus();
}

}  // namespace thimble
