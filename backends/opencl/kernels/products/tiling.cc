#include "backends/opencl/kernels/products/tiling.h"

#include <algorithm>

namespace thimble::opencl::products {
namespace {

// Some drivers keep a kernel's arguments in local memory.
constexpr int64_t kDriverBytes = 1024;

// One item, whose sums fill most of 32 registers of 16 floats or of 16 narrower ones. The tiles and
// the sums together fit an L2 cache, and a sweep's part of the second operand half of an L1.
Tiling ForCpu(int64_t width) {
  const int64_t register_rows = width == 16 ? 8 : 6;
  return {.width = width,
          .items_down = 1,
          .items_across = 1,
          .register_rows = register_rows,
          .register_vectors = 2,
          .sweeps_down = DivideUp(128, register_rows),
          .sweeps_across = 128 / (2 * width),
          .depth = 128};
}

// 64 x 64 sums among 128 items, of 4 x 8 each. That is few enough registers and local memory for
// several groups to share a compute unit, so that one multiplies while another waits for memory.
Tiling ForGpu(int64_t width, int64_t items) {
  const int64_t items_across = std::min<int64_t>(items, 8);
  return {.width = width,
          .items_down = items / items_across,
          .items_across = items_across,
          .register_rows = 4,
          .register_vectors = 2,
          .sweeps_down = 1,
          .sweeps_across = 1,
          .depth = 16};
}

// Halves the longest side that can be. False if none can.
bool Shrink(Tiling& tiling) {
  int64_t* best = nullptr;
  int64_t longest = 0;
  const auto consider = [&](int64_t& factor, int64_t least, int64_t side) {
    if (factor <= least || side <= longest) return;
    best = &factor;
    longest = side;
  };
  consider(tiling.depth, tiling.width, tiling.depth);
  consider(tiling.sweeps_down, 1, tiling.rows());
  consider(tiling.items_down, 1, tiling.rows());
  consider(tiling.sweeps_across, 1, tiling.columns());
  consider(tiling.items_across, 1, tiling.columns());
  if (best != nullptr) *best /= 2;
  return best != nullptr;
}

}  // namespace

int64_t Tiling::Pitch(int64_t floats) const { return RoundUp(floats, width) + width; }

Macros Tiling::macros() const {
  return {{"ITEMS_DOWN", items_down},
          {"ITEMS_ACROSS", items_across},
          {"REGISTER_ROWS", register_rows},
          {"REGISTER_VECTORS", register_vectors},
          {"SWEEPS_DOWN", sweeps_down},
          {"SWEEPS_ACROSS", sweeps_across},
          {"TILE_DEPTH", depth}};
}

Tiling ChooseTiling(const Planner& planner,
                    absl::FunctionRef<int64_t(const Tiling&)> local_floats) {
  Tiling tiling = planner.device().is_cpu ? ForCpu(planner.width())
                                          : ForGpu(planner.width(), planner.Items(128));
  const int64_t room = planner.device().local_memory_bytes - kDriverBytes;
  while (ByteSize(DType::kF32, local_floats(tiling)) > room && Shrink(tiling)) {
  }
  return tiling;
}

int64_t EvenShare(int64_t total, int64_t most, int64_t unit) {
  return std::min(most, RoundUp(DivideUp(total, DivideUp(total, most)), unit));
}

Axis Shares(int64_t total, int64_t share, size_t index) {
  Axis axis = {.size = DivideUp(total, share)};
  axis.step[index] = share;
  return axis;
}

}  // namespace thimble::opencl::products
