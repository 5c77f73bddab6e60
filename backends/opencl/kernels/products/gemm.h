// A batch of matrix products, which is what matmul and the dense convolutions all come to.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "backends/opencl/kernels/products/index_map.h"
#include "backends/opencl/kernels/products/layouts.h"
#include "backends/opencl/kernels/products/planner.h"

namespace thimble::opencl::products {

// Up to this many rows, reading the second operand takes longer than multiplying by it.
inline constexpr int64_t kFewRows = 4;

// a [rows, depth] times b [depth, columns]. Only the depth may be 0.
struct Gemm {
  int64_t rows, columns, depth;
  MemoryArgument a, b;
  Matrix a_layout, b_layout;
  // If set, a is these in place of `a_layout`, or with `transpose_windows` their transpose.
  std::optional<Windows> windows;
  bool transpose_windows = false;
  // The place is the offsets in a and b, and the first row and column of the result.
  std::vector<Axis> batches;
  Place batch_origin = {};
  // Gives the row of the result, counted from the batch's first.
  IndexMap result_rows{{{rows, {1}}}};
  Result result;
};

void AddGemm(Planner planner, Gemm gemm);

// Adds up `count` dense arrays [batches..., rows, columns] into the result of `gemm`.
void AddSumOfShares(Planner planner, const Gemm& gemm, const MemoryArgument& shares, int64_t count);

}  // namespace thimble::opencl::products
