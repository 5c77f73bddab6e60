// Tests of regions and copies that hold wherever tensors lie.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "ir/tensor.h"

namespace thimble {

// Gives a tensor with the elements of a plain one, in the memory under test.
using PlaceTensor = absl::FunctionRef<Tensor(const Tensor&)>;

// A plain tensor whose elements count up from `first`.
Tensor Counting(DType dtype, Ints shape, int first = 0);

// Copies between random nested regions of ranks 0 to 5, and compares the whole of both parents with
// what indexing one element at a time gives.
void CheckRandomRegionCopies(PlaceTensor source, PlaceTensor destination, int rounds);
// The same between two regions of one tensor, which may overlap.
void CheckRandomCopiesWithin(PlaceTensor place, int rounds);

}  // namespace thimble
