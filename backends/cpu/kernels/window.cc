// Depthwise convolution, pooling and their gradients, with the channels across the lanes.
#include <algorithm>
#include <limits>

#include "backends/cpu/kernels/dispatch.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/window.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
// clang-format on

#include "backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace thimble::HWY_NAMESPACE {
namespace {

using Kind = WindowRow::Kind;

// kPixels neighbouring outputs from `x` on, for kVectors vectors of channels, over the taps from
// `first` until before `end` of each row of the window.
template <Kind kKind, int kPixels, int kVectors, typename Lanes>
HWY_INLINE void WindowTile(const WindowRow& row, int64_t x, int64_t channel, int64_t first,
                           int64_t end, Lanes lanes) {
  Vector sums[kPixels][kVectors];
  HWY_UNROLL(8) for (int p = 0; p < kPixels; ++p) {
    HWY_UNROLL(8)
    for (int v = 0; v < kVectors; ++v)
      sums[p][v] = Splat(kKind == Kind::kMax ? -std::numeric_limits<float>::infinity() : 0);
  }
  const int64_t channels = row.channels;
  const int64_t pixel_stride = row.stride * channels;
  const int64_t in_stride = row.dilation * channels;
  const int64_t start = (x * row.stride - row.low) * channels + first * in_stride + channel;
  for (int64_t d = 0; d < row.depth.count; ++d) {
    for (int64_t h = 0; h < row.height.count; ++h) {
      int64_t in = start + d * row.depth.in_stride + h * row.height.in_stride;
      int64_t filter = first * row.tap_stride + channel + d * row.depth.filter_stride +
                       h * row.height.filter_stride;
      HWY_UNROLL(1)
      for (int64_t tap = first; tap < end; ++tap, in += in_stride, filter += row.tap_stride) {
        HWY_UNROLL(8) for (int v = 0; v < kVectors; ++v) {
          Vector weight = hn::Zero(kFloats);
          if constexpr (kKind == Kind::kFilter)
            weight = lanes.Load(row.filter + filter + v * kLanes);
          HWY_UNROLL(8) for (int p = 0; p < kPixels; ++p) {
            const Vector value = lanes.Load(row.in + in + p * pixel_stride + v * kLanes);
            if constexpr (kKind == Kind::kFilter)
              sums[p][v] = hn::MulAdd(value, weight, sums[p][v]);
            if constexpr (kKind == Kind::kSum) sums[p][v] = hn::Add(value, sums[p][v]);
            if constexpr (kKind == Kind::kMax) sums[p][v] = MaxOrNan(value, sums[p][v]);
          }
        }
      }
    }
  }
  ApplyFinish(row.finish, x, channel, lanes, sums);
  HWY_UNROLL(8) for (int p = 0; p < kPixels; ++p) {
    HWY_UNROLL(8)
    for (int v = 0; v < kVectors; ++v)
      lanes.Store(sums[p][v], row.out + (x + p) * row.out_stride + channel + v * kLanes);
  }
}

// Eight sums at a time hide the latency of a multiply-add.
template <Kind kKind, int kPixels>
HWY_NOINLINE void WindowPixels(const WindowRow& shared, int64_t x, int64_t first, int64_t end) {
  constexpr int kVectors = 8 / kPixels;
  const WindowRow row =
      shared;  // So that stores to the output do not force its fields to be read again.
  int64_t channel = 0;
  for (; channel + kVectors * kLanes <= row.channels; channel += kVectors * kLanes) {
    WindowTile<kKind, kPixels, kVectors>(row, x, channel, first, end, Whole{});
  }
  ForEachVector(row.channels - channel, [&](int64_t i, auto lanes) HWY_ATTR {
    WindowTile<kKind, kPixels, 1>(row, x, channel + i, first, end, lanes);
  });
}

template <Kind kKind>
void SlideWindow(const WindowRow& row) {
  constexpr int kPixels = 4;
  const int64_t reach = (row.window - 1) * row.dilation;
  for (int64_t x = 0; x < row.out_width;) {
    const int64_t left = x * row.stride - row.low;
    if (left >= 0 && x + kPixels <= row.out_width &&
        left + (kPixels - 1) * row.stride + reach < row.width) {
      WindowPixels<kKind, kPixels>(row, x, 0, row.window);
      x += kPixels;
    } else {
      const auto [first, end] = TapsInside(left, row.window, row.dilation, row.width);
      WindowPixels<kKind, 1>(row, x, first, end);
      ++x;
    }
  }
}

// With a row of the filter and an input, this many sums fit the smallest register file.
constexpr int kStripPixels = 7;

// For windows of a known width: each input is loaded once for all the outputs that it belongs to.
// The last strip of a row and the last vector of a pixel overlap the ones before.
template <int kWindow, int kStride>
HWY_NOINLINE void FilterStrips(const WindowRow& shared) {
  constexpr int kInputs = (kStripPixels - 1) * kStride + kWindow;
  const WindowRow row = shared;
  const int64_t channels = row.channels;
  for (int64_t next = 0; next < row.out_width; next += kStripPixels) {
    const int64_t x = std::min(next, row.out_width - kStripPixels);
    const int64_t left = x * kStride - row.low;
    uint32_t inside = 0;
    for (int i = 0; i < kInputs; ++i)
      inside |= (left + i >= 0 && left + i < row.width ? 1U : 0U) << i;
    for (int64_t vector = 0; vector < channels; vector += kLanes) {
      const int64_t channel = std::min(vector, channels - kLanes);
      // A strip is read across its pixels, which the hardware does not foresee. This fetches, in
      // order, the strip's part of the rows that the next row of windows adds.
      constexpr int kPixels = kStripPixels * kStride;
      HWY_UNROLL(2) for (int h = 0; h < kStride; ++h) {
        const int64_t ahead =
            (row.height.count + h) * row.height.in_stride + left * channels + channel * kPixels;
        HWY_UNROLL(16)
        for (int i = 0; i < kPixels * kLanes; i += kPanelWidth) PrefetchToL2(row.in, ahead + i);
      }
      // The same for its part of the next row of results.
      HWY_UNROLL(16) for (int i = 0; i < kStripPixels * kLanes; i += kPanelWidth) {
        PrefetchToL2(row.out, (row.out_width + x) * row.out_stride + channel * kStripPixels + i);
      }
      Vector sums[kStripPixels][1];
      HWY_UNROLL(8) for (auto& sum : sums) sum[0] = hn::Zero(kFloats);
      HWY_UNROLL(1) for (int64_t h = 0; h < row.height.count; ++h) {
        const float* filter = row.filter + h * row.height.filter_stride + channel;
        Vector weights[kWindow];
        HWY_UNROLL(8) for (int tap = 0; tap < kWindow; ++tap) {
          weights[tap] = hn::LoadU(kFloats, filter + tap * row.tap_stride);
        }
        int64_t in = h * row.height.in_stride + left * channels + channel;
        HWY_UNROLL(32) for (int i = 0; i < kInputs; ++i, in += channels) {
          // Only the ends of a strip can lie in the padding.
          const bool may_be_outside = i < kWindow - 1 || i > kInputs - kWindow;
          if (may_be_outside && (inside >> i & 1) == 0) continue;
          const Vector value = hn::LoadU(kFloats, row.in + in);
          HWY_UNROLL(8) for (int p = 0; p < kStripPixels; ++p) {
            const int tap = i - p * kStride;
            if (tap >= 0 && tap < kWindow) sums[p][0] = hn::MulAdd(value, weights[tap], sums[p][0]);
          }
        }
      }
      ApplyFinish(row.finish, x, channel, Whole{}, sums);
      HWY_UNROLL(8) for (int p = 0; p < kStripPixels; ++p) {
        hn::StoreU(sums[p][0], kFloats, row.out + (x + p) * row.out_stride + channel);
      }
    }
  }
}

void FilterRow(const WindowRow& row) {
  // Every window must reach the input.
  if (row.depth.count == 1 && row.dilation == 1 && row.channels >= kLanes &&
      row.out_width >= kStripPixels && row.low < row.window &&
      (row.out_width - 1) * row.stride - row.low < row.width) {
    if (row.window == 3 && row.stride == 1) return FilterStrips<3, 1>(row);
    if (row.window == 3 && row.stride == 2) return FilterStrips<3, 2>(row);
    if (row.window == 5 && row.stride == 1) return FilterStrips<5, 1>(row);
    if (row.window == 5 && row.stride == 2) return FilterStrips<5, 2>(row);
    if (row.window == 7 && row.stride == 1) return FilterStrips<7, 1>(row);
  }
  SlideWindow<Kind::kFilter>(row);
}

void RunWindowRow(const WindowRow& row) {
  switch (row.kind) {
    case Kind::kFilter:
      return FilterRow(row);
    case Kind::kSum:
      return SlideWindow<Kind::kSum>(row);
    case Kind::kMax:
      return SlideWindow<Kind::kMax>(row);
  }
}

// Calls `body(offset, number)` for each tap of the window of pixel `x` that is inside the input.
template <typename Body>
HWY_INLINE void ForEachTap(const WindowRow& row, int64_t x, TapRange taps, const Body& body) {
  const int64_t start = (x * row.stride - row.low + taps.first * row.dilation) * row.channels;
  int32_t number = 0;
  for (int64_t d = 0; d < row.depth.count; ++d) {
    for (int64_t h = 0; h < row.height.count; ++h) {
      int64_t offset = start + d * row.depth.in_stride + h * row.height.in_stride;
      HWY_UNROLL(1)
      for (int64_t tap = taps.first; tap < taps.end; ++tap, offset += row.dilation * row.channels)
        body(offset, number++);
    }
  }
}

template <int kVectors, typename Lanes>
HWY_INLINE void MaxGradPixel(const WindowRow& row, int64_t x, TapRange taps, int64_t channel,
                             const float* dy, float* dx, Lanes lanes) {
  const hn::RebindToSigned<Floats> ints;
  Vector most[kVectors];
  hn::Vec<decltype(ints)> winner[kVectors];
  HWY_UNROLL(4) for (int v = 0; v < kVectors; ++v) {
    most[v] = Splat(-std::numeric_limits<float>::infinity());
    winner[v] = hn::Zero(ints);
  }
  ForEachTap(row, x, taps, [&](int64_t offset, int32_t number) HWY_ATTR {
    HWY_UNROLL(4) for (int v = 0; v < kVectors; ++v) {
      const Vector value = lanes.Load(row.in + offset + channel + v * kLanes);
      const Mask stays = hn::Or(hn::Le(value, most[v]), hn::IsNaN(most[v]));
      most[v] = hn::IfThenElse(stays, most[v], value);
      winner[v] = hn::IfThenElse(hn::RebindMask(ints, stays), winner[v], hn::Set(ints, number));
    }
  });
  Vector gradient[kVectors];
  HWY_UNROLL(4) for (int v = 0; v < kVectors; ++v) {
    gradient[v] = lanes.Load(dy + x * row.out_stride + channel + v * kLanes);
  }
  ForEachTap(row, x, taps, [&](int64_t offset, int32_t number) HWY_ATTR {
    HWY_UNROLL(4) for (int v = 0; v < kVectors; ++v) {
      const Mask won = hn::RebindMask(kFloats, hn::Eq(winner[v], hn::Set(ints, number)));
      float* place = dx + offset + channel + v * kLanes;
      lanes.Store(hn::Add(lanes.Load(place), hn::IfThenElseZero(won, gradient[v])), place);
    }
  });
}

void MaxGradRow(const WindowRow& shared, int64_t channels, const float* dy, float* dx) {
  constexpr int kVectors = 4;
  const WindowRow row = shared;
  for (int64_t x = 0; x < row.out_width; ++x) {
    const int64_t left = x * row.stride - row.low;
    const TapRange taps = left >= 0 && left + (row.window - 1) * row.dilation < row.width
                              ? TapRange{0, row.window}
                              : TapsInside(left, row.window, row.dilation, row.width);
    // The rows that the next row of windows will probably add.
    for (int64_t h = 0; h < std::min(row.stride, row.height.count); ++h) {
      const int64_t ahead = (row.height.count + h) * row.height.in_stride + left * row.channels;
      for (int64_t pixel = 0; pixel < std::min(row.stride, row.window); ++pixel) {
        for (int64_t i = 0; i < channels; i += kPanelWidth) {
          PrefetchToL2(row.in, ahead + pixel * row.channels + i);
          PrefetchToL2(dx, ahead + pixel * row.channels + i);
        }
      }
    }
    int64_t channel = 0;
    for (; channel + kVectors * kLanes <= channels; channel += kVectors * kLanes)
      MaxGradPixel<kVectors>(row, x, taps, channel, dy, dx, Whole{});
    ForEachVector(channels - channel, [&](int64_t i, auto lanes) HWY_ATTR {
      MaxGradPixel<1>(row, x, taps, channel + i, dy, dx, lanes);
    });
  }
}

template <int kVectors, typename Lanes>
HWY_INLINE void AddColumnProducts(int64_t rows, int64_t column, Tile a, Tile b, float* sums,
                                  Lanes lanes) {
  const float* x = static_cast<const float*>(a.data) + column;
  const float* y = static_cast<const float*>(b.data) + column;
  Vector total[kVectors];
  HWY_UNROLL(4) for (int v = 0; v < kVectors; ++v) total[v] = hn::Zero(kFloats);
  HWY_UNROLL(1) for (int64_t r = 0; r < rows; ++r) {
    HWY_UNROLL(4) for (int v = 0; v < kVectors; ++v) {
      total[v] = hn::MulAdd(lanes.Load(x + r * a.row_stride + v * kLanes),
                            lanes.Load(y + r * b.row_stride + v * kLanes), total[v]);
    }
  }
  HWY_UNROLL(4) for (int v = 0; v < kVectors; ++v) {
    float* place = sums + column + v * kLanes;
    lanes.Store(hn::Add(lanes.Load(place), total[v]), place);
  }
}

// With two loads for each multiply-add, four sums are enough to hide its latency.
void AddProducts(int64_t rows, int64_t columns, Tile a, Tile b, float* sums) {
  int64_t column = 0;
  for (; column + 4 * kLanes <= columns; column += 4 * kLanes)
    AddColumnProducts<4>(rows, column, a, b, sums, Whole{});
  ForEachVector(columns - column, [&](int64_t i, auto lanes) HWY_ATTR {
    AddColumnProducts<1>(rows, column + i, a, b, sums, lanes);
  });
}

void Register(KernelTable& table) {
  table.window_row = RunWindowRow;
  table.max_grad_row = MaxGradRow;
  table.add_products = AddProducts;
}

}  // namespace
}  // namespace thimble::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace thimble {
const Registrars kWindowRegistrars = THIMBLE_REGISTRARS(Register);
}  // namespace thimble
#endif
