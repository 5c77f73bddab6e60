// Reading a tensor between its elements, as weighted gathers.
#pragma once

#include <vector>

#include "absl/types/span.h"
#include "ir/builder.h"

namespace thimble {

// One element that is read along one axis, for each point.
struct Tap {
  ValueId index;
  ValueId weight;  // kNoValue stands for 1.
  ValueId inside;  // Where it is false, the element counts as 0. kNoValue if it never is.
};

// A whole `position` as the nearest i64 that lies inside an axis of `size`.
ValueId ClampedIndex(Builder& b, ValueId position, const Dim& size);

// Keys' cubic kernel at the distance `d`.
ValueId CubicWeight(Builder& b, ValueId d, double a);

// `x` is [batch, spatial..., channels], and `axes` has the taps of each spatial axis. They and
// `batch` have one rank, and broadcast to the points. Gives [points..., channels]: the weighted
// elements, joined by `combine`.
ValueId CombineTaps(Builder& b, ValueId x, ValueId batch, absl::Span<const std::vector<Tap>> axes,
                    ScalarOp combine = ScalarOp::kAdd);

}  // namespace thimble
