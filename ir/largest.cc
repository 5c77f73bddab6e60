#include "ir/largest.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>

namespace thimble {
namespace {

// Enough to narrow three symbols down to the corner where a window's sizes peak.
constexpr int kMaxHalvings = 400;

struct SymbolRanges {
  DimValues least;
  DimValues most;
};

// Halves the ranges whose interval reaches highest, until a value that was seen is as high.
int64_t SearchLargest(const Dim& size, const DimValues& bounds) {
  SymbolRanges whole;
  std::set<std::string> symbols;
  size.CollectSymbols(symbols);
  for (const std::string& symbol : symbols) {
    whole.least[symbol] = 0;
    whole.most[symbol] = bounds.at(symbol);
  }
  int64_t seen = 0;
  std::multimap<int64_t, SymbolRanges, std::greater<>> open;
  const auto add = [&](SymbolRanges ranges) {
    for (const DimValues* corner : {&ranges.least, &ranges.most}) {
      seen = std::max(seen, size.Substitute(*corner).value());
    }
    if (ranges.least == ranges.most) return;
    const int64_t high = size.BoundsWithin(ranges.least, ranges.most).second;
    open.emplace(high, std::move(ranges));
  };
  add(std::move(whole));
  for (int halvings = 0; !open.empty() && open.begin()->first > seen; ++halvings) {
    if (halvings == kMaxHalvings) return open.begin()->first;
    SymbolRanges lower = std::move(open.extract(open.begin()).mapped());
    const std::string& widest = *std::ranges::max_element(
        symbols, {}, [&](const std::string& s) { return lower.most[s] - lower.least[s]; });
    SymbolRanges upper = lower;
    lower.most[widest] = (lower.least[widest] + lower.most[widest]) / 2;
    upper.least[widest] = lower.most[widest] + 1;
    add(std::move(lower));
    add(std::move(upper));
  }
  return seen;
}

}  // namespace

int64_t LargestSizes::Of(const Dim& size) {
  if (size.is_static()) return std::max<int64_t>(size.value(), 0);
  const auto [entry, is_new] = known_.try_emplace(size);
  if (is_new) entry->second = SearchLargest(size, *bounds_);
  return entry->second;
}

}  // namespace thimble
