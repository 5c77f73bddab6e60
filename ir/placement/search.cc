// Any placement can be pushed down until each buffer rests on the floor or on another, so the
// search builds only those, from the bottom up. At the lowest level where something can rest, it
// takes the moment with the least freedom, and tries each buffer that could lie there and then
// none.
#include "ir/placement/search.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <tuple>
#include <utility>

#include "ir/random.h"

namespace thimble {
namespace {

constexpr int64_t kNever = std::numeric_limits<int64_t>::max();

struct Item {
  int buffer;
  // Time is cut into sections, in each of which the same buffers are live.
  int begin, end;
  int64_t size;
  double priority = 0;
  int64_t ground = 0;   // The top of what is placed during its life; once placed, its offset.
  int64_t barred = -1;  // A ground that it may not rest on.

  bool is_barred() const { return ground == barred; }
  bool Meets(const Item& other) const { return begin < other.end && other.begin < end; }
};

// Merges neighbouring moments while that makes no two buffers meet. Sorted by `begin`.
std::vector<Item> MakeItems(std::span<const Lifetime> buffers) {
  std::vector<Item> items;
  std::vector<std::tuple<int64_t, bool, int>> events;
  for (int i = 0; i < std::ssize(buffers); ++i) {
    if (buffers[i].size == 0 || buffers[i].end <= buffers[i].begin) continue;
    events.emplace_back(buffers[i].begin, true, items.size());
    events.emplace_back(buffers[i].end, false, items.size());
    items.push_back({.buffer = i, .size = buffers[i].size});
  }
  std::ranges::sort(events);
  int section = 0;
  bool is_rising = false;
  for (const auto& [time, begins, item] : events) {
    section += static_cast<int>(is_rising && !begins);
    is_rising = begins;
    (begins ? items[item].begin : items[item].end) = section;
  }
  std::ranges::stable_sort(items, {}, &Item::begin);
  return items;
}

class Search {
 public:
  Search(std::vector<Item> items, int64_t capacity, const KeepSearching& keep_searching)
      : items_(std::move(items)), capacity_(capacity), keep_searching_(keep_searching) {
    int count = 0;
    for (const Item& item : items_) count = std::max(count, item.end);
    sections_.resize(count);
  }

  // Restarts with other priorities and ever more patience, since an early wrong choice can hide a
  // solution for very long. The sections that failed before are taken first.
  SearchResult::Outcome Run() {
    Random random(1);
    for (int attempt = 1;; ++attempt) {
      Prioritize(attempt, random);
      failures_left_ = Luby(attempt) * kFailuresPerAttempt;
      std::vector<Item*> all;
      all.reserve(items_.size());
      for (Item& item : items_) all.push_back(&item);
      if (SolveEach(all)) return SearchResult::Outcome::kFound;
      if (gave_up_) return SearchResult::Outcome::kGaveUp;
      if (failures_left_ > 0) return SearchResult::Outcome::kImpossible;
    }
  }

  const std::vector<Item>& items() const { return items_; }

 private:
  using Items = std::span<Item*>;  // Those not placed yet, by `begin`.

  static constexpr int64_t kFailuresPerAttempt = 200;

  struct Section {
    int64_t load = 0;  // The bytes that are still to be placed.
    int choices = 0;   // How many of them can rest at the present level.
    double failures = 0;
  };

  // 1, 1, 2, 1, 1, 2, 4, ...
  static int64_t Luby(int64_t i) {
    int64_t full = 1;
    while (full < i) full = 2 * full + 1;
    return full == i ? (full + 1) / 2 : Luby(i - full / 2);
  }

  void Prioritize(int attempt, Random& random) {
    std::vector<int64_t> loads(sections_.size());
    for (const Item& item : items_) {
      for (int s = item.begin; s < item.end; ++s) loads[s] += item.size;
    }
    for (Item& item : items_) {
      const double length = item.end - item.begin;
      const double size = static_cast<double>(item.size);
      const int64_t fullest =
          *std::max_element(loads.begin() + item.begin, loads.begin() + item.end);
      const double load = static_cast<double>(fullest) / static_cast<double>(capacity_);
      // Long buffers go low; in turn, so do large ones and those that meet a full section.
      const std::array<double, 3> extra = {0, std::log(size), 30 * load};
      item.priority = std::log(length) + extra[attempt % 3] + 0.3 * random.Real();
    }
  }

  // Groups that never meet are independent, so a failure in one never tries another again.
  bool SolveEach(Items items) {
    const size_t mark = trail_.size();
    while (!items.empty()) {
      size_t count = 1;
      for (int end = items[0]->end; count < items.size() && items[count]->begin < end; ++count) {
        end = std::max(end, items[count]->end);
      }
      if (!Solve(items.first(count))) {
        Undo(mark);
        return false;
      }
      items = items.subspan(count);
    }
    return true;
  }

  bool Solve(Items items) {
    const size_t mark = trail_.size();
    while (Item* item = Choose(items)) {
      if (SolveWith(*item, items)) return true;
      for (Item* twin : items) {
        if (twin->begin == item->begin && twin->end == item->end && twin->size == item->size) {
          Set(twin->barred, twin->ground);
        }
      }
    }
    Undo(mark);
    return false;
  }

  bool SolveWith(Item& item, Items items) {
    const size_t mark = trail_.size();
    const auto position = std::ranges::find(items, &item);
    std::rotate(items.begin(), position, position + 1);
    const int64_t top = item.ground + item.size;
    for (Item* other : items.subspan(1)) {
      if (other->Meets(item) && other->ground < top) Set(other->ground, top);
    }
    const bool solved = SolveEach(items.subspan(1));
    std::rotate(items.begin(), items.begin() + 1, position + 1);
    if (!solved) Undo(mark);
    return solved;
  }

  // The item to place next, or null if no placement can follow.
  Item* Choose(Items items) {
    if (failures_left_ <= 0 || gave_up_) return nullptr;
    gave_up_ = !keep_searching_(work_);
    int64_t level = kNever;
    int end = 0;
    for (const Item* item : items) {
      if (!item->is_barred()) level = std::min(level, item->ground);
      end = std::max(end, item->end);
    }
    const std::span<Section> sections(&sections_[items[0]->begin], end - items[0]->begin);
    for (Section& section : sections) section = {.failures = section.failures};
    if (level == kNever || !CanFit(items, level)) {
      --failures_left_;
      return nullptr;
    }
    const Section* tightest = nullptr;
    double least = 0;
    for (const Section& section : sections) {
      if (section.choices == 0) continue;
      const double slack =
          static_cast<double>(capacity_ - level - section.load) / static_cast<double>(capacity_);
      const double freedom = (slack + 0.01) * section.choices / (1 + section.failures);
      if (tightest == nullptr || freedom < least) {
        tightest = &section;
        least = freedom;
      }
    }
    const int64_t moment = tightest - sections_.data();
    Item* best = nullptr;
    for (Item* item : items) {
      if (item->ground == level && !item->is_barred() && item->begin <= moment &&
          moment < item->end && (best == nullptr || item->priority > best->priority)) {
        best = item;
      }
    }
    return best;
  }

  // In each section, what cannot lie below some height must fit above it. Fills in the sections.
  bool CanFit(Items items, int64_t level) {
    lowest_.clear();
    for (const Item* item : items) {
      int64_t lowest = item->ground;
      if (item->is_barred()) {
        // With room for it below the level, placing it there was at least as good.
        if (item->ground + item->size <= level) return false;
        lowest = kNever;
        for (const Item* base : items) {
          if (base == item || !base->Meets(*item)) continue;
          lowest = std::min(lowest, std::max(base->ground, level) + base->size);
        }
        work_ += std::ssize(items);
        if (lowest == kNever) return false;
      }
      lowest_.emplace_back(lowest, item);
    }
    std::ranges::sort(lowest_, std::greater<>(), [](const auto& entry) { return entry.first; });
    for (const auto& [lowest, item] : lowest_) {
      work_ += 32 + item->end - item->begin;
      for (int s = item->begin; s < item->end; ++s) {
        Section& section = sections_[s];
        section.load += item->size;
        section.choices += static_cast<int>(lowest == level);
        if (section.load > capacity_ - lowest) {
          ++section.failures;
          return false;
        }
      }
    }
    return true;
  }

  void Set(int64_t& field, int64_t value) {
    trail_.emplace_back(&field, std::exchange(field, value));
  }

  void Undo(size_t mark) {
    for (; trail_.size() > mark; trail_.pop_back()) *trail_.back().first = trail_.back().second;
  }

  std::vector<Item> items_;
  int64_t capacity_;
  const KeepSearching& keep_searching_;
  std::vector<Section> sections_;
  std::vector<std::pair<int64_t*, int64_t>> trail_;  // Fields, and their earlier values.
  std::vector<std::pair<int64_t, const Item*>> lowest_;
  int64_t failures_left_ = 0;
  int64_t work_ = 0;
  bool gave_up_ = false;
};

}  // namespace

SearchResult PlaceWithin(std::span<const Lifetime> buffers, int64_t capacity,
                         const KeepSearching& keep_searching) {
  Placement quick = Place(buffers);
  if (quick.size <= capacity) return {SearchResult::Outcome::kFound, std::move(quick.offsets)};
  if (quick.lower_bound > capacity) return {SearchResult::Outcome::kImpossible};
  Search search(MakeItems(buffers), capacity, keep_searching);
  SearchResult result = {search.Run()};
  if (result.outcome != SearchResult::Outcome::kFound) return result;
  result.offsets.resize(buffers.size());
  for (const Item& item : search.items()) result.offsets[item.buffer] = item.ground;
  return result;
}

}  // namespace thimble
