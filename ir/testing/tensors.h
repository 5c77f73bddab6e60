// Making and comparing tensors in tests.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "gtest/gtest.h"
#include "ir/graph.h"
#include "ir/tensor.h"

namespace thimble {

// Floats from -1 to 1, signed integers from -8 to 8, unsigned ones from 0 to 16, or either bool.
// The same seed gives the same tensor on every machine.
Tensor RandomTensor(DType dtype, Ints shape, uint64_t seed);

// A RandomTensor for each input. A symbol that `dims` does not name gets a value from 1 to 5, which
// meets the graph's requirements if such values are easy to find.
std::vector<Tensor> RandomInputs(const Graph& graph, uint64_t seed, const DimValues& dims = {});

// Types and shapes must match, and integers and bools exactly. Of floats, NaN and infinities must
// match, and the largest difference may be `tolerance` times the largest finite expected magnitude.
testing::AssertionResult AllClose(const Tensor& actual, const Tensor& expected,
                                  double tolerance = 1e-5);
testing::AssertionResult AllClose(absl::Span<const Tensor> actual,
                                  absl::Span<const Tensor> expected, double tolerance = 1e-5);

}  // namespace thimble
