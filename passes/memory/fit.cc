#include "passes/memory/fit.h"

#include <algorithm>
#include <array>
#include <limits>
#include <optional>
#include <utility>

#include "ir/placement/placement.h"
#include "ir/placement/search.h"
#include "ir/status.h"
#include "passes/memory/evict.h"
#include "passes/memory/recompute.h"
#include "passes/memory/transfers.h"

namespace thimble {
namespace {

// About a fiftieth of a second.
constexpr int64_t kSearchWork = 20'000'000;
// How often a plan that cannot be placed is made again for fewer bytes.
constexpr int kRetries = 6;
// The parts of the capacity that are tried as room for transfers under way.
constexpr std::array kReserves = {0.0, 0.08, 0.3};

// In the order of Budget::slots.
std::vector<Lifetime> SlotsOf(const SizedPlan& sized) {
  const Plan& plan = sized.plan;
  std::vector<Lifetime> slots;
  for (int i = 0; i < std::ssize(plan.buffers); ++i) {
    const Buffer& buffer = plan.buffers[i];
    const bool in_arena = !buffer.is_slow && (buffer.kind == Buffer::Kind::kTemporary ||
                                              buffer.kind == Buffer::Kind::kOutput);
    slots.push_back({buffer.first_step, buffer.last_step + 1,
                     in_arena ? RoundUp(BufferBytes(plan, i), kSlotAlignment) : 0});
  }
  for (int64_t i = 0; i < std::ssize(plan.steps); ++i) {
    slots.push_back({i, i + 1, RoundUp(sized.scratch[i], kSlotAlignment)});
  }
  return slots;
}

void SetSlots(Plan& plan, const std::vector<Lifetime>& slots, const std::vector<int64_t>& offsets) {
  Budget budget;
  for (size_t i = 0; i < slots.size(); ++i) {
    const Slot slot = {slots[i].size == 0 ? 0 : offsets[i], slots[i].size};
    budget.slots.push_back(slot);
    budget.arena_bytes = std::max(budget.arena_bytes, slot.offset + slot.bytes);
  }
  plan.budget = std::move(budget);
}

// Places by best fit, and by a search if only that could come within `bytes`.
Plan Placed(SizedPlan sized, int64_t bytes) {
  const std::vector<Lifetime> slots = SlotsOf(sized);
  const Placement placement = Place(slots);
  SetSlots(sized.plan, slots, placement.offsets);
  const Footprint footprint = FootprintOf(sized.plan);
  const int64_t room = (bytes - footprint.weights - footprint.state) / kPageBytes * kPageBytes;
  if (placement.lower_bound <= room && room < placement.size) {
    const SearchResult found =
        PlaceWithin(slots, room, [](int64_t work) { return work < kSearchWork; });
    if (found.outcome == SearchResult::Outcome::kFound) SetSlots(sized.plan, slots, found.offsets);
  }
  return std::move(sized.plan);
}

int64_t Peak(const Ints& load) { return load.empty() ? 0 : std::ranges::max(load); }

// The plan that sets the minimum.
Plan Leanest(const SizedPlan& sized, const Timeline& timeline, const Residency& all_evicted) {
  Plan leanest = Placed(WithTransfers(sized, timeline, all_evicted), 0);
  // Where evicting gains little, it can lose more to the gaps of a placement.
  if (!timeline.HasSlowInput() && Peak(timeline.FullLoad()) <= FootprintOf(leanest).total()) {
    Plan whole = Placed(sized, 0);
    if (FootprintOf(whole).total() <= FootprintOf(leanest).total()) return whole;
  }
  return leanest;
}

// One way to make plans, for any capacity.
struct Strategy {
  SizedPlan sized;
  Timeline timeline;
  double reserve = 0;

  SizedPlan PlanFor(const Machine& machine, int64_t capacity) const {
    const auto reserved = static_cast<int64_t>(reserve * static_cast<double>(capacity));
    Residency residency = Evict(timeline, machine, capacity, reserved);
    OverlapTransfers(timeline, machine, capacity, residency);
    return WithTransfers(sized, timeline, residency);
  }
};

Strategy Fastest(const SizedPlan& sized, const Timeline& timeline, const Machine& machine,
                 int64_t capacity) {
  std::vector<Strategy> strategies = {{sized, timeline}};
  // A swap costs at least what it steals from compute, and at most all its time.
  for (const double worth : {machine.stolen_share, 1.0}) {
    std::optional<SizedPlan> repeating = Recompute(sized, timeline, machine, capacity, worth);
    if (!repeating || repeating->scratch.size() == strategies.back().sized.scratch.size()) continue;
    Timeline longer(*repeating, machine);
    if (Peak(EvictAll(longer).load) > capacity) continue;
    strategies.push_back({*std::move(repeating), std::move(longer)});
  }
  size_t best = 0;
  double best_reserve = 0;
  double best_seconds = std::numeric_limits<double>::infinity();
  for (size_t i = 0; i < strategies.size(); ++i) {
    for (const double reserve : kReserves) {
      strategies[i].reserve = reserve;
      const Plan plan = strategies[i].PlanFor(machine, capacity).plan;
      if (const double seconds = ForecastRun(plan, machine).seconds(); seconds < best_seconds) {
        best = i;
        best_reserve = reserve;
        best_seconds = seconds;
      }
    }
  }
  strategies[best].reserve = best_reserve;
  return std::move(strategies[best]);
}

}  // namespace

absl::StatusOr<Minimum> MinimumOf(const SizedPlan& sized) {
  RETURN_IF_ERROR(CheckBounded(sized.plan.signature, sized.plan.bounds));
  const Timeline timeline(sized, Machine());
  const Residency least = EvictAll(timeline);
  Minimum minimum = {FootprintOf(Leanest(sized, timeline, least)).total()};
  if (!least.load.empty()) {
    minimum.set_by =
        sized.plan.steps[std::ranges::max_element(least.load) - least.load.begin()].origins;
  }
  return minimum;
}

absl::StatusOr<Plan> FitPlan(const SizedPlan& sized, int64_t bytes, const Machine& machine) {
  RETURN_IF_ERROR(CheckBounded(sized.plan.signature, sized.plan.bounds));
  const Timeline timeline(sized, machine);
  const Residency least = EvictAll(timeline);
  Plan leanest = Leanest(sized, timeline, least);
  if (const int64_t minimum = FootprintOf(leanest).total(); bytes < minimum) {
    return absl::ResourceExhaustedError(absl::StrCat("the plan needs ", minimum, " bytes"));
  }
  if (!timeline.HasSlowInput() && Peak(timeline.FullLoad()) <= bytes) {
    Plan whole = Placed(sized, bytes);
    if (FootprintOf(whole).total() <= bytes) return whole;
  }

  const int64_t floor = Peak(least.load);
  int64_t capacity = std::max(floor, bytes - 3 * kPageBytes);
  Strategy strategy = Fastest(sized, timeline, machine, capacity);
  for (int retry = 0; retry <= kRetries; ++retry) {
    Plan plan = Placed(strategy.PlanFor(machine, capacity), bytes);
    const int64_t excess = FootprintOf(plan).total() - bytes;
    if (excess <= 0) return plan;
    if (capacity == floor) break;
    capacity = std::max(floor, capacity - std::max(excess, bytes >> (kRetries + 2 - retry)));
    // Repeated steps can need more than any that was there.
    if (Peak(EvictAll(strategy.timeline).load) > capacity)
      strategy = {sized, timeline, strategy.reserve};
  }
  return leanest;
}

}  // namespace thimble
