// Winograd's F(4x4, 3x3): a 3x3 convolution, or one of its gradients, as 36 matrix products with a
// quarter of the multiplications. In the gradient of filters, an infinity or NaN may spread over
// all nine taps.
#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "backends/cpu/geometry.h"
#include "backends/cpu/steps.h"

namespace thimble {

// Filters [M, C, 3, 3] as they are; the same for the gradient of the input; or in kFilterPacking.
enum class FilterForm : uint8_t { kPlain, kAdjoint, kPacked };

// Whether the method applies to the convolution from `x` to `y`, and costs less than the direct
// one. The answer holds for its gradients too, and depends on no property of the machine.
bool WinogradPays(const KernelCall& call, const Geometry& geometry, const Operand& x,
                  const Operand& y, bool is_packed = false);

std::unique_ptr<Kernel> MakeWinogradConv(const CpuContext& context, const KernelCall& call,
                                         const Geometry& geometry, FilterForm form);
std::unique_ptr<Kernel> MakeWinogradFilterGrad(const CpuContext& context, const KernelCall& call,
                                               const Geometry& geometry);

// What those two share.
namespace winograd {

inline constexpr int64_t kTile = 4;
inline constexpr int64_t kPatch = 6;  // The inputs of a tile, along one axis.
inline constexpr int64_t kTaps = 9;
inline constexpr int64_t kPoints = kPatch * kPatch;

// From one point's matrix to the next. The extra cache line spreads the 36 over the cache's sets.
constexpr int64_t PointStride(int64_t floats) { return floats + kPanelWidth; }

template <typename Float>
std::array<Float*, kPoints> EachPoint(Float* first, int64_t stride) {
  std::array<Float*, kPoints> points;
  for (int64_t i = 0; i < kPoints; ++i) points[i] = first + i * stride;
  return points;
}

// The tiles that cover a result [N, height, width, M], in row-major order.
struct Tiles {
  struct Corner {
    int64_t image, y, x;
  };

  explicit Tiles(const Operand& result)
      : down(DivideUp(result.shape[1], kTile)),
        across(DivideUp(result.shape[2], kTile)),
        count(result.shape[0] * down * across) {}

  Corner At(int64_t tile) const {
    return {tile / across / down, tile / across % down * kTile, tile % across * kTile};
  }

  int64_t down, across, count;
};

// An operand [N, height, width, C] with dense channels, after `top` and `left` of padding.
struct Image {
  explicit Image(const Operand& operand, int64_t top = 0, int64_t left = 0)
      : height(operand.shape[1]),
        width(operand.shape[2]),
        channels(operand.shape[3]),
        top(top),
        left(left),
        strides(operand.strides) {}

  // The kSize by kSize pixels from `corner` on, with `outside` for those that do not exist.
  template <int64_t kSize, typename Float>
  std::array<Float*, kSize * kSize> Pixels(Float* data, Tiles::Corner corner,
                                           Float* outside) const {
    std::array<Float*, kSize * kSize> pixels;
    for (int64_t i = 0; i < kSize; ++i) {
      const int64_t y = corner.y + i - top;
      const int64_t line = corner.image * strides[0] + y * strides[1];
      for (int64_t j = 0; j < kSize; ++j) {
        const int64_t x = corner.x + j - left;
        const bool inside = y >= 0 && y < height && x >= 0 && x < width;
        pixels[i * kSize + j] = inside ? data + line + x * strides[2] : outside;
      }
    }
    return pixels;
  }

  // From a pixel to its place in a tile that is soon to come.
  int64_t Ahead() const { return 2 * kTile * strides[2]; }

  int64_t height, width, channels, top, left;
  Ints strides;
};

}  // namespace winograd
}  // namespace thimble
