#include "passes/memory/fit.h"

#include <algorithm>
#include <array>
#include <limits>
#include <optional>
#include <utility>

#include "ir/placement/placement.h"
#include "ir/placement/search.h"
#include "ir/status.h"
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
// How much longer a step is taken to be by its last method, and by one in between.
constexpr double kLeanestSlowdown = 2;
constexpr double kLeanerSlowdown = 1.4;

int64_t Peak(const Ints& load) { return load.empty() ? 0 : std::ranges::max(load); }

// In the order of Arrangement::slots.
std::vector<Lifetime> LifetimesOf(const Timeline& timeline, const Residency& residency) {
  std::vector<Lifetime> slots;
  for (size_t i = 0; i < timeline.objects.size(); ++i) {
    const Object& object = timeline.objects[i];
    const bool in_arena = !residency.leaves[i] && (object.kind == Object::Kind::kTemporary ||
                                                   object.kind == Object::Kind::kOutput);
    const StepRange steps = timeline.Lifetime(object);
    slots.push_back({steps.begin, steps.end, in_arena ? object.bytes : 0});
  }
  for (const Stay& stay : residency.stays) {
    slots.push_back({stay.held.begin, stay.held.end, timeline.objects[stay.object].bytes});
  }
  for (int i = 0; i < timeline.step_count(); ++i)
    slots.push_back({i, i + 1, timeline.work[i].scratch});
  return slots;
}

// Of the weights and the state, as a Footprint has them.
int64_t ResidentBytes(const Plan& plan, const Timeline& timeline, const Residency& residency) {
  int64_t weights = 0;
  int64_t state = 0;
  bool has_weights = false;
  for (size_t i = 0; i < plan.buffers.size(); ++i) {
    if (residency.leaves[i]) continue;
    const Buffer::Kind kind = plan.buffers[i].kind;
    has_weights |= kind == Buffer::Kind::kWeight;
    if (kind == Buffer::Kind::kWeight) weights += timeline.objects[i].bytes;
    if (kind == Buffer::Kind::kInput) state += timeline.objects[i].bytes;
  }
  return RoundUp(std::max<int64_t>(weights, has_weights ? 1 : 0), kPageBytes) +
         RoundUp(state, kPageBytes);
}

// Places by best fit, and by a search if only that could come within `bytes`.
Arrangement Placed(const SizedPlan& sized, const Timeline& timeline, Residency residency,
                   int64_t bytes) {
  const std::vector<Lifetime> slots = LifetimesOf(timeline, residency);
  const int64_t resident = ResidentBytes(sized.plan, timeline, residency);
  const int64_t room = (bytes - resident) / kPageBytes * kPageBytes;
  Placement placement = Place(slots, sized.block_bytes);
  if (placement.lower_bound <= room && room < placement.size && room <= sized.block_bytes) {
    SearchResult found = PlaceWithin(slots, room, [](int64_t work) { return work < kSearchWork; });
    if (found.outcome == SearchResult::Outcome::kFound)
      placement.offsets = std::move(found.offsets);
  }
  Arrangement placed = {timeline, std::move(residency)};
  int64_t arena = 1;
  for (size_t i = 0; i < slots.size(); ++i) {
    const Slot slot = {slots[i].size == 0 ? 0 : placement.offsets[i], slots[i].size};
    placed.slots.push_back(slot);
    arena = std::max(arena, slot.offset + slot.bytes);
  }
  placed.bytes = resident + RoundUp(arena, kPageBytes);
  return placed;
}

// The least that each step needs, with its leanest method.
Ints LeanestLoad(const SizedPlan& sized, const Timeline& timeline) {
  Ints load = EvictAll(timeline).load;
  for (size_t i = 0; i < load.size(); ++i) {
    const Work& work = timeline.work[i];
    load[i] += RoundUp(sized.scratch[work.step].back(), sized.alignment) - work.scratch;
  }
  return load;
}

// One way to make plans, for any capacity.
struct Strategy {
  // Gives each step of `fast` its fastest method with which the step alone is within `capacity`.
  Strategy(const SizedPlan& sized, Timeline fast, int64_t capacity)
      : timeline(std::move(fast)), least(EvictAll(timeline).load) {
    for (size_t i = 0; i < least.size(); ++i) {
      Work& work = timeline.work[i];
      const Ints& methods = sized.scratch[work.step];
      size_t method = 0;
      while (least[i] > capacity && method + 1 < methods.size()) {
        const int64_t leaner = RoundUp(methods[++method], sized.alignment);
        least[i] += leaner - std::exchange(work.scratch, leaner);
      }
      if (method == 0) continue;
      work.seconds *= method + 1 == methods.size() ? kLeanestSlowdown : kLeanerSlowdown;
    }
    timeline.Update();
  }

  Residency ResidencyFor(const Machine& machine, int64_t capacity) const {
    const auto reserved = static_cast<int64_t>(reserve * static_cast<double>(capacity));
    Residency residency = Evict(timeline, least, machine, capacity, reserved);
    OverlapTransfers(timeline, machine, capacity, residency);
    return residency;
  }

  Timeline timeline;
  Ints least;  // The load if everything leaves.
  double reserve = 0;
};

Strategy Fastest(const SizedPlan& sized, const Timeline& timeline, const Machine& machine,
                 int64_t capacity) {
  std::vector<Strategy> strategies = {{sized, timeline, capacity}};
  // A swap costs at least what it steals from compute, and at most all its time.
  for (const double worth : {machine.stolen_share, 1.0}) {
    std::optional<Timeline> longer = Recompute(timeline, machine, capacity, worth);
    if (!longer || longer->step_count() == strategies.back().timeline.step_count()) continue;
    Strategy repeating(sized, *std::move(longer), capacity);
    if (Peak(repeating.least) <= capacity) strategies.push_back(std::move(repeating));
  }
  size_t best = 0;
  double best_reserve = 0;
  double best_seconds = std::numeric_limits<double>::infinity();
  for (size_t i = 0; i < strategies.size(); ++i) {
    for (const double reserve : kReserves) {
      strategies[i].reserve = reserve;
      const double seconds = ForecastSeconds(strategies[i].timeline, machine,
                                             strategies[i].ResidencyFor(machine, capacity));
      if (seconds < best_seconds) {
        best = i;
        best_reserve = reserve;
        best_seconds = seconds;
      }
    }
  }
  strategies[best].reserve = best_reserve;
  return std::move(strategies[best]);
}

// The arrangement that sets the minimum.
Arrangement Leanest(const SizedPlan& sized, const Timeline& timeline, int64_t floor) {
  const Strategy lean(sized, timeline, floor);
  Arrangement leanest = Placed(sized, lean.timeline, EvictAll(lean.timeline), 0);
  // Where evicting gains little, it can lose more to the gaps of a placement.
  for (const Timeline* whole : {&lean.timeline, &timeline}) {
    if (whole->HasForcedLeave() || Peak(whole->FullLoad()) > leanest.bytes) continue;
    Arrangement other = Placed(sized, *whole, KeepAll(*whole), 0);
    if (other.bytes <= leanest.bytes) leanest = std::move(other);
  }
  return leanest;
}

}  // namespace

absl::StatusOr<Fitter> Fitter::Create(SizedPlan sized, const Machine& machine) {
  RETURN_IF_ERROR(CheckBounded(sized.plan.signature, sized.plan.bounds));
  return Fitter(std::move(sized), machine);
}

Fitter::Fitter(SizedPlan sized, const Machine& machine)
    : sized_(std::move(sized)),
      machine_(machine),
      timeline_(sized_, machine),
      fast_step_bytes_(Peak(EvictAll(timeline_).load)),
      floor_(Peak(LeanestLoad(sized_, timeline_))),
      leanest_(Leanest(sized_, timeline_, floor_)),
      minimum_{leanest_.bytes} {
  const Ints load = LeanestLoad(sized_, timeline_);
  if (load.empty()) return;
  minimum_.set_by = sized_.plan.steps[std::ranges::max_element(load) - load.begin()].origins;
}

int64_t Fitter::largest_slot_bytes() const {
  int64_t largest = 0;
  for (const Object& object : timeline_.objects) {
    if (object.kind != Object::Kind::kTable) largest = std::max(largest, object.bytes);
  }
  return std::max(largest, Peak(timeline_.Scratch()));
}

absl::StatusOr<Arrangement> Fitter::Arrange(int64_t bytes) const {
  if (bytes < minimum_.bytes) {
    return absl::ResourceExhaustedError(absl::StrCat("the plan needs ", minimum_.bytes, " bytes"));
  }
  const auto timed = [&](Arrangement arrangement) {
    arrangement.seconds = ForecastSeconds(arrangement.timeline, machine_, arrangement.residency);
    return arrangement;
  };
  if (!timeline_.HasForcedLeave() && Peak(timeline_.FullLoad()) <= bytes) {
    Arrangement whole = Placed(sized_, timeline_, KeepAll(timeline_), bytes);
    if (whole.bytes <= bytes) return timed(std::move(whole));
  }

  int64_t capacity = std::max(floor_, bytes - 3 * kPageBytes);
  Strategy strategy = Fastest(sized_, timeline_, machine_, capacity);
  for (int retry = 0; retry <= kRetries; ++retry) {
    Arrangement placed =
        Placed(sized_, strategy.timeline, strategy.ResidencyFor(machine_, capacity), bytes);
    if (placed.bytes <= bytes) return timed(std::move(placed));
    if (capacity == floor_) break;
    capacity -= std::max(placed.bytes - bytes, bytes >> (kRetries + 2 - retry));
    capacity = std::max(floor_, capacity);
    // A step may need a leaner method now, and repeated steps can need more than any that was
    // there.
    if (Peak(strategy.least) > capacity) strategy = Fastest(sized_, timeline_, machine_, capacity);
  }
  return timed(leanest_);
}

Plan Fitter::Write(const Arrangement& arrangement) const {
  return WithTransfers(sized_.plan, arrangement.timeline, arrangement.residency, arrangement.slots);
}

}  // namespace thimble
