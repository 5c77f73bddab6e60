#include "passes/memory/load.h"

#include <algorithm>
#include <bit>
#include <limits>

namespace thimble {
namespace {

constexpr int64_t kNothing = std::numeric_limits<int64_t>::min() / 2;

bool Misses(StepRange span, StepRange steps) {
  return steps.empty() || steps.end <= span.begin || span.end <= steps.begin;
}
bool Covers(StepRange steps, StepRange span) {
  return steps.begin <= span.begin && span.end <= steps.end;
}
StepRange Left(StepRange span) { return {span.begin, (span.begin + span.end) / 2}; }
StepRange Right(StepRange span) { return {(span.begin + span.end) / 2, span.end}; }

}  // namespace

Load::Load(const Ints& bytes)
    : leaves_(static_cast<int>(std::bit_ceil(bytes.size()))),
      added_(2 * leaves_),
      max_(2 * leaves_, kNothing) {
  std::ranges::copy(bytes, max_.begin() + leaves_);
  for (int node = leaves_ - 1; node > 0; --node) {
    max_[node] = std::max(max_[2 * node], max_[2 * node + 1]);
  }
}

void Load::Add(StepRange steps, int64_t bytes) { Add(1, {0, leaves_}, steps, bytes); }

int64_t Load::Max(StepRange steps) const { return Max(1, {0, leaves_}, steps); }

void Load::Add(size_t node, StepRange span, StepRange steps, int64_t bytes) {
  if (Misses(span, steps)) return;
  if (Covers(steps, span)) {
    added_[node] += bytes;
    max_[node] += bytes;
    return;
  }
  Add(2 * node, Left(span), steps, bytes);
  Add(2 * node + 1, Right(span), steps, bytes);
  max_[node] = added_[node] + std::max(max_[2 * node], max_[2 * node + 1]);
}

int64_t Load::Max(size_t node, StepRange span, StepRange steps) const {
  if (Misses(span, steps)) return kNothing;
  if (Covers(steps, span)) return max_[node];
  return added_[node] +
         std::max(Max(2 * node, Left(span), steps), Max(2 * node + 1, Right(span), steps));
}

}  // namespace thimble
