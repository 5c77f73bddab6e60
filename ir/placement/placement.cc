#include "ir/placement/placement.h"

#include <algorithm>
#include <array>
#include <functional>
#include <limits>
#include <queue>
#include <utility>

#include "ir/rounding.h"

namespace thimble {
namespace {

// If more than one pair in this many is live together, going through all placed buffers in the
// order of their offsets is faster than sorting those that matter.
constexpr int64_t kCrowdedShare = 40;

struct Conflicts {
  int64_t peak = 0;
  // The buffers that each is live together with. None at all if it is crowded.
  std::vector<std::vector<int>> neighbours;

  bool is_crowded() const { return neighbours.empty(); }
};

// A buffer that has its offset.
struct Taken {
  int64_t offset;
  Lifetime buffer;
};

bool TakesRoom(const Lifetime& buffer) { return buffer.size > 0 && buffer.begin < buffer.end; }

// The positions of those that take room, highest priority first.
std::vector<int> OrderBy(std::span<const Lifetime> buffers, double (*priority)(const Lifetime&)) {
  std::vector<std::pair<double, int>> keys;
  for (int i = 0; i < std::ssize(buffers); ++i) {
    if (TakesRoom(buffers[i])) keys.emplace_back(-priority(buffers[i]), i);
  }
  std::ranges::sort(keys);
  std::vector<int> order(keys.size());
  std::ranges::transform(keys, order.begin(), &std::pair<double, int>::second);
  return order;
}

double Largest(const Lifetime& b) { return static_cast<double>(b.size); }
double Longest(const Lifetime& b) { return static_cast<double>(b.end - b.begin); }
double LargestArea(const Lifetime& b) { return Largest(b) * Longest(b); }
double Earliest(const Lifetime& b) { return -static_cast<double>(b.begin); }

Conflicts FindConflicts(std::span<const Lifetime> buffers) {
  const std::vector<int> order = OrderBy(buffers, Earliest);
  Conflicts conflicts;
  std::priority_queue<std::pair<int64_t, int64_t>, std::vector<std::pair<int64_t, int64_t>>,
                      std::greater<>>
      ends;  // With the sizes.
  int64_t bytes = 0;
  int64_t pairs = 0;
  for (const int i : order) {
    for (; !ends.empty() && ends.top().first <= buffers[i].begin; ends.pop()) {
      bytes -= ends.top().second;
    }
    pairs += std::ssize(ends);
    ends.emplace(buffers[i].end, buffers[i].size);
    bytes += buffers[i].size;
    conflicts.peak = std::max(conflicts.peak, bytes);
  }
  if (pairs > std::ssize(order) * std::ssize(order) / 2 / kCrowdedShare) return conflicts;

  conflicts.neighbours.resize(buffers.size());
  std::vector<int> live;
  for (const int i : order) {
    std::erase_if(live, [&](int j) { return buffers[j].end <= buffers[i].begin; });
    for (const int j : live) {
      conflicts.neighbours[i].push_back(j);
      conflicts.neighbours[j].push_back(i);
    }
    live.push_back(i);
  }
  return conflicts;
}

// The offset in the tightest gap among those of `taken` that are live with `buffer`, or above them.
// They are in the order of their offsets.
int64_t TightestGap(const Lifetime& buffer, std::span<const Taken> taken, int64_t block_bytes) {
  const auto start_from = [&](int64_t offset) {
    return buffer.size <= block_bytes - offset % block_bytes ? offset
                                                             : RoundUp(offset, block_bytes);
  };
  int64_t top = 0;
  int64_t best = -1;
  int64_t best_gap = std::numeric_limits<int64_t>::max();
  for (const auto& [offset, other] : taken) {
    if (other.end <= buffer.begin || buffer.end <= other.begin) continue;
    if (const int64_t gap = offset - top;
        gap >= buffer.size && gap < best_gap && start_from(top) + buffer.size <= offset) {
      best = start_from(top);
      best_gap = gap;
      if (gap == buffer.size) break;
    }
    top = std::max(top, offset + other.size);
  }
  return best >= 0 ? best : start_from(top);
}

Placement BestFit(std::span<const Lifetime> buffers, const Conflicts& conflicts,
                  const std::vector<int>& order, int64_t block_bytes) {
  Placement placement = {std::vector<int64_t>(buffers.size()), 0, conflicts.peak};
  std::vector<bool> is_placed(buffers.size());
  std::vector<Taken> taken;
  for (const int i : order) {
    if (!conflicts.is_crowded()) {
      taken.clear();
      for (const int j : conflicts.neighbours[i]) {
        if (is_placed[j]) taken.push_back({placement.offsets[j], buffers[j]});
      }
      std::ranges::sort(taken, {}, &Taken::offset);
    }
    const int64_t offset = TightestGap(buffers[i], taken, block_bytes);
    if (conflicts.is_crowded()) {
      taken.insert(std::ranges::upper_bound(taken, offset, {}, &Taken::offset),
                   {offset, buffers[i]});
    }
    is_placed[i] = true;
    placement.offsets[i] = offset;
    placement.size = std::max(placement.size, offset + buffers[i].size);
  }
  // One that is never live still has to lie inside.
  for (const Lifetime& buffer : buffers) placement.size = std::max(placement.size, buffer.size);
  return placement;
}

}  // namespace

Placement Place(std::span<const Lifetime> buffers, int64_t block_bytes) {
  const Conflicts conflicts = FindConflicts(buffers);
  Placement best = BestFit(buffers, conflicts, OrderBy(buffers, Largest), block_bytes);
  for (const auto priority : std::array{LargestArea, Longest, Earliest}) {
    if (best.size == best.lower_bound) break;
    Placement other = BestFit(buffers, conflicts, OrderBy(buffers, priority), block_bytes);
    if (other.size < best.size) best = std::move(other);
  }
  return best;
}

}  // namespace thimble
