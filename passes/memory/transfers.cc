#include "passes/memory/transfers.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <ranges>
#include <utility>
#include <vector>

#include "passes/lower/buffers.h"
#include "passes/lower/views.h"

namespace thimble {
namespace {

// Transfers get this many times their forecast, since a real file is often slower.
constexpr double kMargin = 3;

class Overlapper {
 public:
  Overlapper(const Timeline& timeline, const Machine& machine, int64_t capacity,
             Residency& residency)
      : timeline_(timeline),
        machine_(machine),
        capacity_(capacity),
        stays_(residency.stays),
        load_(residency.load) {}

  Ints Run() && {
    AdvanceLoads();
    DelayStores();
    Ints load(timeline_.step_count());
    for (int i = 0; i < timeline_.step_count(); ++i) load[i] = load_.At(i);
    return load;
  }

 private:
  int64_t BytesOf(const Stay& stay) const { return timeline_.objects[stay.object].bytes; }

  // The stay of the same object before or after stay `index`, or null.
  const Stay* Neighbour(int index, int direction) const {
    const int other = index + direction;
    if (other < 0 || other >= std::ssize(stays_)) return nullptr;
    return stays_[other].object == stays_[index].object ? &stays_[other] : nullptr;
  }

  // The stays for which `step` is not negative, in its order.
  std::vector<int> Ordered(int (*step)(const Stay&)) const {
    std::vector<int> order;
    for (int i = 0; i < std::ssize(stays_); ++i) {
      if (step(stays_[i]) >= 0) order.push_back(i);
    }
    std::ranges::stable_sort(order, {}, [&](int i) { return step(stays_[i]); });
    return order;
  }

  // The first step that starts after `seconds`.
  int StepAfter(double seconds) const {
    const auto& starts = timeline_.starts;
    return static_cast<int>(std::ranges::upper_bound(starts, seconds) - starts.begin());
  }

  // Holds a stay for up to `most` more steps, where `more(n)` are the n nearest, and says how many.
  template <typename More>
  int Extend(const Stay& stay, int most, More more) {
    const auto counts = std::views::iota(1, std::max(most, 0) + 1);
    const auto fits = [&](int n) { return load_.Max(more(n)) + BytesOf(stay) <= capacity_; };
    const auto count =
        static_cast<int>(std::ranges::partition_point(counts, fits) - counts.begin());
    load_.Add(more(count), BytesOf(stay));
    return count;
  }

  void AdvanceLoads() {
    const auto order =
        Ordered([](const Stay& stay) { return stay.is_loaded ? stay.uses.begin : -1; });
    // Each load has to end before its use, and before the next one has to start.
    std::vector<int> wanted(stays_.size());
    double start = std::numeric_limits<double>::infinity();
    for (const int i : std::views::reverse(order)) {
      start = std::min(start, timeline_.starts[stays_[i].uses.begin]) -
              kMargin * machine_.ReadSeconds(BytesOf(stays_[i]));
      wanted[i] = StepAfter(start) - 1;
    }
    // One that overtook a load which is needed sooner would hold that up.
    int earliest = 0;
    for (const int i : order) {
      Stay& stay = stays_[i];
      const Stay* before = Neighbour(i, -1);
      const int begin = stay.held.begin;
      const int limit = std::max({wanted[i], earliest, before != nullptr ? before->held.end : 0});
      stay.held.begin -=
          Extend(stay, begin - limit, [&](int n) { return StepRange{begin - n, begin}; });
      earliest = stay.held.begin;
    }
  }

  void DelayStores() {
    double done = 0;
    for (const int i : Ordered([](const Stay& stay) { return stay.stored_after; })) {
      Stay& stay = stays_[i];
      done = std::max(done, timeline_.starts[stay.stored_after + 1]) +
             kMargin * machine_.WriteSeconds(BytesOf(stay));
      const Stay* after = Neighbour(i, 1);
      const int end = stay.held.end;
      const int limit =
          std::min(StepAfter(done), after != nullptr ? after->held.begin : timeline_.step_count());
      stay.held.end += Extend(stay, limit - end, [&](int n) { return StepRange{end, end + n}; });
    }
  }

  const Timeline& timeline_;
  const Machine& machine_;
  int64_t capacity_;
  std::vector<Stay>& stays_;
  Load load_;
};

// What happens between two steps, in this order. Memory is given up before more is taken.
enum class Phase : uint8_t { kStore, kStored, kLoad, kLoaded };

struct Event {
  int before;  // The step.
  Phase phase;
  int use;  // The step that a load is for, or that a store follows.
  int stay;

  auto operator<=>(const Event&) const = default;
};

std::vector<Event> EventsOf(const std::vector<Stay>& stays) {
  std::vector<Event> events;
  for (int i = 0; i < std::ssize(stays); ++i) {
    const Stay& stay = stays[i];
    if (stay.is_loaded) {
      events.push_back({stay.held.begin, Phase::kLoad, stay.uses.begin, i});
      events.push_back({stay.uses.begin, Phase::kLoaded, stay.uses.begin, i});
    }
    if (stay.stored_after >= 0) {
      events.push_back({stay.stored_after + 1, Phase::kStore, stay.stored_after, i});
      events.push_back({stay.held.end, Phase::kStored, stay.stored_after, i});
    }
  }
  std::ranges::sort(events);
  return events;
}

bool ReadsRows(const Timeline& timeline, const Residency& residency, const Work& work) {
  const int first = work.objects[0];
  return timeline.objects[first].kind == Object::Kind::kTable && residency.leaves[first];
}

Step StepOf(const Event& event, const Step& user, int slow, int fast, const Dim& bytes) {
  const bool is_load = event.phase == Phase::kLoad || event.phase == Phase::kLoaded;
  const bool is_start = event.phase == Phase::kLoad || event.phase == Phase::kStore;
  const TensorType type = {DType::kU8, {bytes}};
  return {.kernel = std::string(is_start ? kTransferKernel : kWaitKernel),
          .inputs = {DenseView(is_load ? slow : fast, type)},
          .outputs = {DenseView(is_load ? fast : slow, type)},
          .origins = user.origins,
          .role = user.role};
}

}  // namespace

void OverlapTransfers(const Timeline& timeline, const Machine& machine, int64_t capacity,
                      Residency& residency) {
  residency.load = Overlapper(timeline, machine, capacity, residency).Run();
}

double ForecastSeconds(const Timeline& timeline, const Machine& machine,
                       const Residency& residency) {
  RunClock clock(machine);
  std::vector<double> arrivals(residency.stays.size());
  const std::vector<Event> events = EventsOf(residency.stays);
  auto event = events.begin();
  for (int i = 0;; ++i) {
    for (; event != events.end() && event->before == i; ++event) {
      if (event->phase == Phase::kLoaded || event->phase == Phase::kStored) {
        clock.WaitUntil(arrivals[event->stay]);
      } else {
        const int64_t bytes = timeline.objects[residency.stays[event->stay].object].bytes;
        arrivals[event->stay] = clock.Transfer(bytes, event->phase == Phase::kStore);
      }
    }
    if (i == timeline.step_count()) return clock.now();
    const Work& work = timeline.work[i];
    clock.Compute(ReadsRows(timeline, residency, work) ? work.seconds_by_rows : work.seconds);
  }
}

Plan WithTransfers(const Plan& source, const Timeline& timeline, const Residency& residency,
                   const std::vector<Slot>& slots) {
  Plan plan = {.target = source.target,
               .signature = source.signature,
               .bounds = source.bounds,
               .weights = source.weights,
               .weight_bytes = source.weight_bytes,
               .recipes = source.recipes};
  const auto first_stay = static_cast<int>(timeline.objects.size());
  for (int i = 0; i < first_stay; ++i) {
    plan.buffers.emplace_back(source.buffers[timeline.objects[i].buffer]).is_slow |=
        residency.leaves[i];
  }
  // For each object that leaves, the first of its stays that is not over.
  std::vector<int> current(first_stay, -1);
  for (int i = 0; i < std::ssize(residency.stays); ++i) {
    const int object = residency.stays[i].object;
    if (current[object] < 0) current[object] = i;
    plan.buffers.push_back({.bytes = plan.buffers[object].bytes});
  }
  const auto scratch = slots.begin() + std::ssize(plan.buffers);
  Budget budget = {.slots = {slots.begin(), scratch}};

  const std::vector<Event> events = EventsOf(residency.stays);
  plan.steps.reserve(events.size() + timeline.work.size());
  auto event = events.begin();
  for (int i = 0; i <= timeline.step_count(); ++i) {
    for (; event != events.end() && event->before == i; ++event) {
      const int slow = residency.stays[event->stay].object;
      plan.steps.push_back(StepOf(*event, source.steps[timeline.work[event->use].step], slow,
                                  first_stay + event->stay, plan.buffers[slow].bytes));
      budget.slots.emplace_back();
    }
    if (i == timeline.step_count()) break;
    const Work& work = timeline.work[i];
    Step& step = plan.steps.emplace_back(source.steps[work.step]);
    budget.slots.push_back(scratch[i]);
    if (ReadsRows(timeline, residency, work)) step.kernel = kGatherRowsKernel;
    for (int j = 0; j < std::ssize(work.objects); ++j) {
      const int object = work.objects[j];
      int& stay = current[object];
      while (stay >= 0 && residency.stays[stay].uses.end <= i) ++stay;
      (j < work.inputs ? step.inputs[j] : step.outputs[j - work.inputs]).buffer =
          stay >= 0 ? first_stay + stay : object;
    }
  }
  SetLifetimes(plan);
  for (const Slot& slot : budget.slots) {
    budget.arena_bytes = std::max(budget.arena_bytes, slot.offset + slot.bytes);
  }
  plan.budget = std::move(budget);
  return plan;
}

}  // namespace thimble
