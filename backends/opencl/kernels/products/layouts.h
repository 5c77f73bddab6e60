// How the operands of a product lie in memory. Strides count floats.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "backends/opencl/kernels/products/index_map.h"
#include "backends/opencl/kernels/products/planner.h"

namespace thimble::opencl::products {

struct Matrix {
  // Panels of kPanel columns, one after another, each row-major.
  static Matrix Packed(int64_t rows) { return {kPanel, 1, rows * kPanel}; }
  static int64_t PackedFloats(int64_t rows, int64_t columns) {
    return rows * RoundUp(columns, kPanel);
  }

  // Whether memory runs down the columns and not along the rows.
  bool runs_down() const { return row_stride == 1 && column_stride != 1; }
  Matrix Transposed() const { return {column_stride, row_stride}; }
  Argument argument() const { return IntVector(row_stride, column_stride, panel_stride); }

  int64_t row_stride = 0, column_stride = 1;
  int64_t panel_stride = kPanel * column_stride;
};

inline constexpr int kMaxSpatialRank = 3;

// An image [batch, spatial..., channels] as a matrix with a row for each pixel of a result, which
// holds that pixel's window: its taps, and within each the channels. Outside the image are zeros.
struct Windows {
  // Tap t of pixel p lies at first + p * pixel_step + t * tap_step.
  struct Side {
    int64_t extent = 1, stride = 0;  // Of the image.
    int64_t first = 0;
    int64_t pixels = 1, pixel_step = 0;
    int64_t taps = 1, tap_step = 0;
  };

  int64_t pixels() const { return Count(PixelAxes()); }
  int64_t taps() const { return sides[0].taps * sides[1].taps * sides[2].taps; }
  // The same elements, if they are a plain matrix, as those of most 1 x 1 windows are.
  std::optional<Matrix> AsMatrix() const;
  Argument argument() const;

  int64_t batch = 1, batch_stride = 0;
  std::array<Side, kMaxSpatialRank> sides;
  int64_t channels = 1, channel_stride = 1;

 private:
  std::vector<Axis> PixelAxes() const;
};

}  // namespace thimble::opencl::products
