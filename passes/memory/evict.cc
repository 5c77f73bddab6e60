#include "passes/memory/evict.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>
#include <queue>
#include <tuple>

namespace thimble {
namespace {

// Steps during which an object could be away.
struct Gap {
  int object;
  // The use that ends it, or -1 for the outer gap of a weight or state, which runs from its last
  // use to its first in the next run. Its other gaps can only be taken together with that one.
  int next_use;
  std::array<StepRange, 2> ranges;
  bool is_taken = false;

  bool is_outer() const { return next_use < 0; }
};

// By object, each outer gap first.
std::vector<Gap> FindGaps(const Timeline& timeline) {
  std::vector<Gap> gaps;
  const int end = timeline.step_count();
  for (int i = 0; i < std::ssize(timeline.objects); ++i) {
    const auto& [kind, bytes, must_leave, uses, buffer] = timeline.objects[i];
    if (bytes == 0 || kind == Object::Kind::kOutput) continue;
    if (kind == Object::Kind::kTable || (kind == Object::Kind::kPersistent && uses.empty())) {
      gaps.push_back({i, -1, {{{0, end}}}});
      continue;
    }
    if (kind == Object::Kind::kPersistent) {
      gaps.push_back({i, -1, {{{0, uses.front().step}, {uses.back().step + 1, end}}}});
    }
    for (int j = 1; j < std::ssize(uses); ++j) {
      const StepRange between = {uses[j - 1].step + 1, uses[j].step};
      if (!between.empty() && !uses[j].ends_flight) gaps.push_back({i, j, {between}});
    }
  }
  return gaps;
}

void AddStays(const Timeline& timeline, int index, const std::vector<int>& cuts,
              std::vector<Stay>& stays) {
  const Object& object = timeline.objects[index];
  if (object.kind == Object::Kind::kTable || object.uses.empty()) return;
  const bool persists = object.kind == Object::Kind::kPersistent;
  for (size_t i = 0; i <= cuts.size(); ++i) {
    const bool is_last = i == cuts.size();
    const int first = i == 0 ? 0 : cuts[i - 1];
    const int end = is_last ? static_cast<int>(object.uses.size()) : cuts[i];
    const StepRange uses = {object.uses[first].step, object.uses[end - 1].step + 1};
    Stay stay = {index, uses, uses, persists || i > 0, -1};
    for (int j = first; j < end && (persists || !is_last); ++j) {
      if (object.uses[j].writes) stay.stored_after = object.uses[j].step;
    }
    stays.push_back(stay);
  }
}

Residency ResidencyOf(const Timeline& timeline, const std::vector<Gap>& gaps) {
  Residency residency = {std::vector<bool>(timeline.objects.size()), {}, timeline.FullLoad()};
  std::vector<std::vector<int>> cuts(timeline.objects.size());
  Ints freed(timeline.step_count() + 1);
  for (const Gap& gap : gaps) {
    if (!gap.is_taken) continue;
    residency.leaves[gap.object] = true;
    if (!gap.is_outer()) cuts[gap.object].push_back(gap.next_use);
    for (const StepRange range : gap.ranges) {
      freed[range.begin] += timeline.objects[gap.object].bytes;
      freed[range.end] -= timeline.objects[gap.object].bytes;
    }
  }
  std::partial_sum(freed.begin(), freed.end(), freed.begin());
  for (int i = 0; i < timeline.step_count(); ++i) residency.load[i] -= freed[i];
  for (int i = 0; i < std::ssize(cuts); ++i) {
    if (residency.leaves[i]) AddStays(timeline, i, cuts[i], residency.stays);
  }
  return residency;
}

class Evictor {
 public:
  Evictor(const Timeline& timeline, const Machine& machine, const Ints& excess)
      : timeline_(timeline),
        gaps_(FindGaps(timeline)),
        outer_(timeline.objects.size(), -1),
        inner_taken_(timeline.objects.size()),
        excess_(excess) {
    for (int i = 0; i < std::ssize(gaps_); ++i) {
      if (gaps_[i].is_outer()) outer_[gaps_[i].object] = i;
      if (IsForced(gaps_[i])) SetTaken(i, true);
      prices_.push_back(Price(gaps_[i], machine));
    }
  }

  Residency Run() && {
    Sweep();
    UndoNeedless();
    return ResidencyOf(timeline_, gaps_);
  }

 private:
  // A gap that is open at the step in hand, until `end`.
  struct Offer {
    double score;
    int gap;
    int end;

    bool operator<(const Offer& other) const {
      return std::tie(score, gap) > std::tie(other.score, other.gap);
    }
  };

  bool IsForced(const Gap& gap) const {
    return gap.is_outer() && timeline_.objects[gap.object].must_leave;
  }

  // The seconds of transfer for each byte that is freed.
  double Price(const Gap& gap, const Machine& machine) const {
    const Object& object = timeline_.objects[gap.object];
    const auto bytes = static_cast<double>(object.bytes);
    if (object.kind == Object::Kind::kTable) return machine.transfer_latency / bytes;
    const auto end = gap.is_outer() ? object.uses.end() : object.uses.begin() + gap.next_use;
    const bool is_written =
        std::any_of(object.uses.begin(), end, [](Use use) { return use.writes; });
    const double seconds =
        machine.ReadSeconds(object.bytes) + (is_written ? machine.WriteSeconds(object.bytes) : 0);
    // Equal weights would leave in one run of layers, where reading could not keep up. Multiples of
    // the golden ratio spread them evenly over the model.
    const double spread = gap.is_outer() ? std::fmod(gap.object * std::numbers::phi, 1.0) : 0;
    return seconds / bytes * (1 + spread / 4);
  }

  // Cheap gaps that last long go first. It only rises with `step`.
  double Score(int index, int step) const {
    const Gap& gap = gaps_[index];
    const double seconds = gap.is_outer()
                               ? timeline_.Seconds(gap.ranges[0]) + timeline_.Seconds(gap.ranges[1])
                               : timeline_.Seconds({step, gap.ranges[0].end});
    return prices_[index] / (seconds + 1e-9);
  }

  void SetTaken(int index, bool taken) {
    Gap& gap = gaps_[index];
    if (gap.is_taken == taken) return;
    gap.is_taken = taken;
    const int64_t bytes = timeline_.objects[gap.object].bytes;
    for (const StepRange range : gap.ranges) excess_.Add(range, taken ? -bytes : bytes);
    if (gap.is_outer()) return;
    inner_taken_[gap.object] += taken ? 1 : -1;
    if (taken && outer_[gap.object] >= 0) SetTaken(outer_[gap.object], true);
  }

  void Sweep() {
    std::vector<std::vector<Offer>> opening(timeline_.step_count());
    for (int i = 0; i < std::ssize(gaps_); ++i) {
      for (const StepRange range : gaps_[i].ranges) {
        if (!range.empty()) opening[range.begin].push_back({Score(i, range.begin), i, range.end});
      }
    }
    std::priority_queue<Offer> offers;
    for (int step = 0; step < timeline_.step_count(); ++step) {
      for (const Offer& offer : opening[step]) offers.push(offer);
      while (!offers.empty() && excess_.At(step) > 0) {
        const Offer offer = offers.top();
        offers.pop();
        if (offer.end <= step || gaps_[offer.gap].is_taken) continue;
        // A score is stale by the time that has passed. A tenth is not worth another round.
        if (const double score = Score(offer.gap, step); score > 1.1 * offer.score) {
          offers.push({score, offer.gap, offer.end});
        } else {
          SetTaken(offer.gap, true);
        }
      }
    }
  }

  // A later choice often frees enough to make an earlier one needless.
  void UndoNeedless() {
    std::vector<int> order(gaps_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {},
                      [&](int i) { return std::tuple(gaps_[i].is_outer(), -prices_[i], i); });
    for (const int index : order) {
      const Gap& gap = gaps_[index];
      if (!gap.is_taken || IsForced(gap) || (gap.is_outer() && inner_taken_[gap.object] > 0))
        continue;
      const int64_t excess = std::max(excess_.Max(gap.ranges[0]), excess_.Max(gap.ranges[1]));
      if (excess + timeline_.objects[gap.object].bytes <= 0) SetTaken(index, false);
    }
  }

  const Timeline& timeline_;
  std::vector<Gap> gaps_;
  std::vector<double> prices_;
  // For each object: its outer gap or -1, and how many of its others are taken.
  std::vector<int> outer_;
  std::vector<int> inner_taken_;
  Load excess_;
};

}  // namespace

Residency EvictAll(const Timeline& timeline) {
  std::vector<Gap> gaps = FindGaps(timeline);
  for (Gap& gap : gaps) gap.is_taken = true;
  return ResidencyOf(timeline, gaps);
}

Residency KeepAll(const Timeline& timeline) { return ResidencyOf(timeline, {}); }

Residency Evict(const Timeline& timeline, const Ints& least, const Machine& machine,
                int64_t capacity, int64_t reserve) {
  Ints excess = timeline.FullLoad();
  for (size_t i = 0; i < excess.size(); ++i) {
    excess[i] -= capacity - std::clamp<int64_t>((capacity - least[i]) / 2, 0, reserve);
  }
  return Evictor(timeline, machine, excess).Run();
}

}  // namespace thimble
