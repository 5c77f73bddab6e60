// Finite differences in double, which gradients are tested against.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "ir/graph.h"
#include "ir/tensor.h"

namespace thimble {

// The same with f64 in the place of every float type.
Tensor InDouble(const Tensor& tensor);
Graph InDouble(const Graph& graph);

// The slope at 0 of `f`, by central differences. Nothing if `f` has a kink or a jump there, or is
// so large that rounding would swamp the difference.
std::optional<double> Slope(absl::FunctionRef<double(double)> f);

// Of f64 tensors: x + t * direction, and the sum of the products.
Tensor Moved(const Tensor& x, const Tensor& direction, double t);
double Dot(const Tensor& a, const Tensor& b);

struct Comparisons {
  int made = 0;
  int at_kinks = 0;
};

// For each f64 input of the unfused `graph`, adds a GoogleTest failure unless the gradient that
// output 0 gives it agrees with Slope along a random direction.
Comparisons CheckGradients(const Graph& graph, const std::vector<Tensor>& inputs, uint64_t seed);

}  // namespace thimble
