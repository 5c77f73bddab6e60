// Measures how far one tensor is from another.
#pragma once

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "ir/tensor.h"
#include "thimble/debug.h"

namespace thimble {

// A Tolerance with nothing left open.
struct Limits {
  double relative = 0;
  double absolute = 0;
};

// Refuses what is negative or not finite.
absl::Status CheckTolerance(const Tolerance& tolerance);

// The gap between 1 and the next number, for the floats that arithmetic is done in. Otherwise 0.
double EpsilonOf(DType dtype);

// Whether the two are the same number, or both NaN.
bool AreSame(double x, double y);

// Floats of any two widths are compared by value, and so are integers. `slack`, unless it is empty,
// widens the limit of each element; where it is infinite, anything agrees.
Difference Measure(const Tensor& actual, const Tensor& reference, const Limits& limits,
                   absl::Span<const double> slack = {});

}  // namespace thimble
