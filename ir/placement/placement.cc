#include "ir/placement/placement.h"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>
#include <utility>

namespace thimble {
namespace {

struct Conflicts {
  std::vector<std::vector<int>> neighbours;  // The buffers that each is live together with.
  int64_t peak = 0;
};

// The buffers' positions, highest priority first.
std::vector<int> OrderBy(std::span<const Lifetime> buffers, double (*priority)(const Lifetime&)) {
  std::vector<int> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int i) { return std::pair(-priority(buffers[i]), i); });
  return order;
}

double Largest(const Lifetime& b) { return static_cast<double>(b.size); }
double Longest(const Lifetime& b) { return static_cast<double>(b.end - b.begin); }
double LargestArea(const Lifetime& b) { return Largest(b) * Longest(b); }
double Earliest(const Lifetime& b) { return -static_cast<double>(b.begin); }

Conflicts FindConflicts(std::span<const Lifetime> buffers) {
  Conflicts conflicts = {std::vector<std::vector<int>>(buffers.size())};
  std::vector<int> live;
  for (const int i : OrderBy(buffers, Earliest)) {
    if (buffers[i].size == 0 || buffers[i].end <= buffers[i].begin) continue;
    std::erase_if(live, [&](int j) { return buffers[j].end <= buffers[i].begin; });
    int64_t bytes = buffers[i].size;
    for (const int j : live) {
      conflicts.neighbours[i].push_back(j);
      conflicts.neighbours[j].push_back(i);
      bytes += buffers[j].size;
    }
    conflicts.peak = std::max(conflicts.peak, bytes);
    live.push_back(i);
  }
  return conflicts;
}

// Puts each buffer in turn into the tightest gap among its placed neighbours, or above them.
Placement BestFit(std::span<const Lifetime> buffers, const Conflicts& conflicts,
                  const std::vector<int>& order) {
  Placement placement = {std::vector<int64_t>(buffers.size(), -1), 0, conflicts.peak};
  std::vector<std::pair<int64_t, int64_t>> taken;
  for (const int i : order) {
    taken.clear();
    for (const int j : conflicts.neighbours[i]) {
      const int64_t offset = placement.offsets[j];
      if (offset >= 0) taken.emplace_back(offset, offset + buffers[j].size);
    }
    std::ranges::sort(taken);
    int64_t top = 0;
    int64_t best = -1;
    int64_t best_gap = std::numeric_limits<int64_t>::max();
    for (const auto& [begin, end] : taken) {
      if (const int64_t gap = begin - top; gap >= buffers[i].size && gap < best_gap) {
        best = top;
        best_gap = gap;
      }
      top = std::max(top, end);
    }
    placement.offsets[i] = best >= 0 ? best : top;
    placement.size = std::max(placement.size, placement.offsets[i] + buffers[i].size);
  }
  return placement;
}

}  // namespace

Placement Place(std::span<const Lifetime> buffers) {
  const Conflicts conflicts = FindConflicts(buffers);
  Placement best = BestFit(buffers, conflicts, OrderBy(buffers, Largest));
  for (const auto priority : std::array{LargestArea, Longest, Earliest}) {
    if (best.size == best.lower_bound) break;
    Placement other = BestFit(buffers, conflicts, OrderBy(buffers, priority));
    if (other.size < best.size) best = std::move(other);
  }
  return best;
}

}  // namespace thimble
