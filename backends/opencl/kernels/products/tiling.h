// The parameters of tiles.cl, chosen for a device.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "backends/opencl/kernels/products/index_map.h"
#include "backends/opencl/kernels/products/planner.h"

namespace thimble::opencl::products {

// All but `register_rows` and `sweeps_down` are powers of two.
struct Tiling {
  int64_t width;
  int64_t items_down, items_across;
  int64_t register_rows, register_vectors;
  int64_t sweeps_down, sweeps_across;
  int64_t depth;

  int64_t items() const { return items_down * items_across; }
  int64_t sweep_rows() const { return items_down * register_rows; }
  int64_t sweep_columns() const { return items_across * register_vectors * width; }
  int64_t rows() const { return sweeps_down * sweep_rows(); }
  int64_t columns() const { return sweeps_across * sweep_columns(); }
  // The floats that a line of so many takes in local memory.
  int64_t Pitch(int64_t floats) const;

  Macros macros() const;
};

// The best tiling whose `local_floats` the device has room for.
Tiling ChooseTiling(const Planner& planner, absl::FunctionRef<int64_t(const Tiling&)> local_floats);

// The size of the fewest, most even parts of `total` that are at most `most`, in whole `unit`s.
int64_t EvenShare(int64_t total, int64_t most, int64_t unit);

// Loops over parts of `total` that add `share` to number `index` of the place.
Axis Shares(int64_t total, int64_t share, size_t index);

}  // namespace thimble::opencl::products
