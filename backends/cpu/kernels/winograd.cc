// The transforms and products of Winograd's F(4x4, 3x3), with channels across the lanes.
//
// The transforms evaluate and interpolate polynomials at 0, +-kNear, +-kFar and infinity. The usual
// points, 1 and 2, would save a few multiplications and give several times the rounding error.
#include <algorithm>
#include <array>
#include <utility>

#include "backends/cpu/kernels/dispatch.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/winograd.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
// clang-format on

#include "backends/cpu/kernels/vector-inl.h"
#include "hwy/cache_control.h"

HWY_BEFORE_NAMESPACE();
namespace thimble::HWY_NAMESPACE {
namespace {

using Kind = TileTransform::Kind;

constexpr int kPanelVectors = kPanelWidth / kLanes;

constexpr float kNear = 0.625f;
constexpr float kFar = 1.5f;
constexpr float kNear2 = kNear * kNear;
constexpr float kFar2 = kFar * kFar;

// a * x + y
HWY_INLINE Vector Axpy(float a, Vector x, Vector y) { return hn::MulAdd(Splat(a), x, y); }

// The six Lagrange polynomials, as weights on a line of the input.
HWY_INLINE void Interpolate(const Vector* d, Vector* out) {
  constexpr float kProduct = kNear2 * kFar2;
  out[0] = Axpy(1 / kProduct, d[4], Axpy((-kNear2 - kFar2) / kProduct, d[2], d[0]));
  out[5] = Axpy(kProduct, d[1], Axpy(-kNear2 - kFar2, d[3], d[5]));
  const auto pair = [&](float point, float other_squared, Vector* to) HWY_ATTR {
    const float scale = 1 / (2 * point * point * (point * point - other_squared));
    const Vector even = hn::Mul(Splat(scale), Axpy(-other_squared, d[2], d[4]));
    const Vector odd = Axpy(-other_squared, d[1], d[3]);
    to[0] = hn::MulAdd(Splat(scale * point), odd, even);
    to[1] = hn::NegMulAdd(Splat(scale * point), odd, even);
  };
  pair(kNear, kFar2, out + 1);
  pair(kFar, kNear2, out + 3);
}

// The polynomial with these three or four coefficients, at each point.
template <int kCount>
HWY_INLINE void Evaluate(const Vector* c, Vector* out) {
  out[0] = c[0];
  out[5] = c[kCount - 1];
  const auto pair = [&](float point, Vector* to) HWY_ATTR {
    const Vector even = Axpy(point * point, c[2], c[0]);
    Vector odd = c[1];
    if constexpr (kCount == 4) odd = Axpy(point * point, c[3], odd);
    to[0] = hn::MulAdd(Splat(point), odd, even);
    to[1] = hn::NegMulAdd(Splat(point), odd, even);
  };
  pair(kNear, out + 1);
  pair(kFar, out + 3);
}

// The adjoint of Evaluate.
template <int kCount>
HWY_INLINE void Collect(const Vector* x, Vector* out) {
  const Vector near_even = hn::Add(x[1], x[2]);
  const Vector near_odd = hn::Sub(x[1], x[2]);
  const Vector far_even = hn::Add(x[3], x[4]);
  const Vector far_odd = hn::Sub(x[3], x[4]);
  out[0] = hn::Add(hn::Add(near_even, far_even), x[0]);
  out[1] = Axpy(kNear, near_odd, hn::Mul(Splat(kFar), far_odd));
  if constexpr (kCount == 3) {
    out[2] = Axpy(kNear2, near_even, Axpy(kFar2, far_even, x[5]));
  } else {
    out[2] = Axpy(kNear2, near_even, hn::Mul(Splat(kFar2), far_even));
    out[3] = Axpy(kNear2 * kNear, near_odd, Axpy(kFar2 * kFar, far_odd, x[5]));
  }
}

template <Kind kKind>
HWY_INLINE void TransformLine(const Vector* in, Vector* out) {
  if constexpr (kKind == Kind::kInput) Interpolate(in, out);
  if constexpr (kKind == Kind::kOutput) Collect<4>(in, out);
  if constexpr (kKind == Kind::kOutputGrad) Evaluate<4>(in, out);
  if constexpr (kKind == Kind::kFilterGrad) Collect<3>(in, out);
}

// One column of a result's pixels, for the vector of channels at `channel`.
HWY_INLINE void FinishColumn(const TileTransform& tile, const Finish& finish, int column,
                             int64_t channel, Vector (&out)[4][1]) {
  ApplyFinish({.bias = finish.bias}, 0, channel, Whole{}, out);
  if (tile.residuals != nullptr) {
    HWY_UNROLL(4) for (int i = 0; i < 4; ++i) {
      out[i][0] = hn::Add(out[i][0], hn::LoadU(kFloats, tile.residuals[i * 4 + column] + channel));
    }
  }
  ApplyFinish({.clamp = finish.clamp, .low = finish.low, .high = finish.high}, 0, 0, Whole{}, out);
}

// A panel at a time, so that each cache line is read or written in one go.
template <Kind kKind, int kIn, int kOut>
HWY_NOINLINE bool TransformTile(const TileTransform& tile) {
  const float* const* from = tile.from;
  float* const* to = tile.to;
  const int64_t from_ahead = tile.from_ahead;
  const int64_t to_ahead = tile.to_ahead;
  const Finish finish = tile.finish;
  Vector zeros = hn::Zero(kFloats);  // Until something that is not finite is multiplied by 0.
  for (int64_t panel = 0; panel < tile.panels; ++panel) {
    const int64_t from_offset = panel * tile.from_stride;
    const int64_t to_offset = panel * tile.to_stride;
    Vector half[kIn][kPanelVectors][kOut];
    HWY_UNROLL(1) for (int row = 0; row < kIn; ++row) {
      if (from_ahead != 0) {
        // The first two of six columns are the last two of the tile before.
        HWY_UNROLL(8)
        for (int i = std::max(kIn - 4, 0); i < kIn; ++i)
          PrefetchToL2(from[row * kIn + i], from_offset + from_ahead);
      }
      HWY_UNROLL(4) for (int v = 0; v < kPanelVectors; ++v) {
        Vector in[kIn];
        HWY_UNROLL(8) for (int i = 0; i < kIn; ++i) {
          in[i] = hn::LoadU(kFloats, from[row * kIn + i] + from_offset + v * kLanes);
        }
        TransformLine<kKind>(in, half[row][v]);
      }
    }
    HWY_UNROLL(1) for (int column = 0; column < kOut; ++column) {
      float* places[kOut];
      HWY_UNROLL(8) for (int i = 0; i < kOut; ++i) places[i] = to[i * kOut + column] + to_offset;
      if (to_ahead != 0) {
        HWY_UNROLL(8) for (int i = 0; i < kOut; ++i) PrefetchToL2(places[i], to_ahead);
      }
      HWY_UNROLL(4) for (int v = 0; v < kPanelVectors; ++v) {
        Vector in[kIn];
        Vector out[kOut][1];
        HWY_UNROLL(8) for (int i = 0; i < kIn; ++i) in[i] = half[i][v][column];
        Vector line[kOut];
        TransformLine<kKind>(in, line);
        HWY_UNROLL(8) for (int i = 0; i < kOut; ++i) out[i][0] = line[i];
        if constexpr (kKind == Kind::kOutput) {
          // Every operand has a part in the first or the last.
          zeros = hn::MulAdd(hn::Add(line[0], line[3]), hn::Zero(kFloats), zeros);
          FinishColumn(tile, finish, column, to_offset + v * kLanes, out);
        }
        HWY_UNROLL(8)
        for (int i = 0; i < kOut; ++i) hn::StoreU(out[i][0], kFloats, places[i] + v * kLanes);
      }
    }
  }
  return hn::AllFalse(kFloats, hn::IsNaN(zeros));
}

// Filters are transformed at every run, and are small enough to stay in the registers.
HWY_NOINLINE void TransformFilter(const TileTransform& tile) {
  const float* const* from = tile.from;
  float* const* to = tile.to;
  const int64_t from_stride = tile.from_stride;
  const int64_t to_stride = tile.to_stride;
  for (int64_t panel = 0, panels = tile.panels; panel < panels; ++panel) {
    HWY_UNROLL(1) for (int64_t lane = 0; lane < kPanelWidth; lane += kLanes) {
      Vector half[3][6];
      HWY_UNROLL(4) for (int row = 0; row < 3; ++row) {
        Vector in[3];
        HWY_UNROLL(4) for (int i = 0; i < 3; ++i) {
          in[i] = hn::LoadU(kFloats, from[row * 3 + i] + panel * from_stride + lane);
        }
        Evaluate<3>(in, half[row]);
      }
      HWY_UNROLL(8) for (int column = 0; column < 6; ++column) {
        const Vector in[] = {half[0][column], half[1][column], half[2][column]};
        Vector out[6];
        Evaluate<3>(in, out);
        HWY_UNROLL(8) for (int i = 0; i < 6; ++i) {
          hn::StoreU(out[i], kFloats, to[i * 6 + column] + panel * to_stride + lane);
        }
      }
    }
  }
}

bool Transform(const TileTransform& tile) {
  switch (tile.kind) {
    case Kind::kInput:
      return TransformTile<Kind::kInput, 6, 6>(tile);
    case Kind::kFilter:
      TransformFilter(tile);
      return true;
    case Kind::kOutput:
      return TransformTile<Kind::kOutput, 6, 4>(tile);
    case Kind::kOutputGrad:
      return TransformTile<Kind::kOutputGrad, 4, 6>(tile);
    case Kind::kFilterGrad:
      return TransformTile<Kind::kFilterGrad, 6, 3>(tile);
  }
}

// The sums, one row of the panels and a broadcast element must fit the register file.
#if HWY_TARGET == HWY_AVX3
constexpr int kProductRows = 12;
constexpr int kProductPanels = 2;
#elif HWY_TARGET == HWY_SSE2
constexpr int kProductRows = 2;
constexpr int kProductPanels = 1;
#else
constexpr int kProductRows = 6;
constexpr int kProductPanels = 1;
#endif
// The depth loop fetches a cache line for this many steps.
constexpr int kStepsPerLine = 2;

// Moves `ahead` on by `step` bytes with each fetch.
template <int kRows, int kPanels>
HWY_NOINLINE void MultiplyRows(const TileProduct& product, const float* a, const float* b,
                               float* out, const std::byte*& ahead, int64_t step) {
  constexpr int kVectors = kPanels * kPanelVectors;
  const int64_t out_stride = product.out_stride;
  const int64_t b_stride = product.b_stride;
  Vector sums[kRows][kVectors];
  HWY_UNROLL(16) for (int r = 0; r < kRows; ++r) {
    HWY_UNROLL(16) for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Zero(kFloats);
    HWY_UNROLL(4)
    for (int p = 0; p < kPanels; ++p) hwy::Prefetch(out + r * out_stride + p * kPanelWidth);
  }
  const std::byte* next = ahead;
  for (int64_t done = 0; done < product.depth; done += kPanelWidth, a += product.a_stride) {
    HWY_UNROLL(1) for (const float* x = a; x != a + kPanelWidth; x += kStepsPerLine) {
      PrefetchToL2(reinterpret_cast<uintptr_t>(next));
      next += step;
      HWY_UNROLL(4) for (int k = 0; k < kStepsPerLine; ++k, b += kPanelWidth) {
        Vector weights[kVectors];
        HWY_UNROLL(16) for (int v = 0; v < kVectors; ++v) {
          weights[v] =
              hn::Load(kFloats, b + v / kPanelVectors * b_stride + v % kPanelVectors * kLanes);
        }
        HWY_UNROLL(16) for (int r = 0; r < kRows; ++r) {
          const Vector element = Splat(x[r * kPanelWidth + k]);
          HWY_UNROLL(16)
          for (int v = 0; v < kVectors; ++v)
            sums[r][v] = hn::MulAdd(element, weights[v], sums[r][v]);
        }
      }
    }
  }
  ahead = next;
  if (product.accumulate) {
    HWY_UNROLL(16) for (int r = 0; r < kRows; ++r) {
      HWY_UNROLL(16)
      for (int v = 0; v < kVectors; ++v)
        sums[r][v] = hn::Add(sums[r][v], hn::LoadU(kFloats, out + r * out_stride + v * kLanes));
    }
  }
  HWY_UNROLL(16) for (int r = 0; r < kRows; ++r) {
    HWY_UNROLL(16)
    for (int v = 0; v < kVectors; ++v)
      hn::StoreU(sums[r][v], kFloats, out + r * out_stride + v * kLanes);
  }
}

template <int kPanels, size_t... kCounts>
constexpr auto RowKernels(std::index_sequence<kCounts...>) {
  return std::array{MultiplyRows<kCounts + 1, kPanels>...};
}

void MultiplyTiles(const TileProduct& product) {
  static constexpr auto kWide =
      RowKernels<kProductPanels>(std::make_index_sequence<kProductRows>());
  static constexpr auto kNarrow = RowKernels<1>(std::make_index_sequence<kProductRows>());
  constexpr uint32_t kWidth = kProductPanels * kPanelWidth;
  const auto rows = static_cast<uint32_t>(product.rows);
  const auto columns = static_cast<uint32_t>(product.columns);
  const uint32_t strips = (rows + kProductRows - 1) / kProductRows;
  const uint32_t fetches = strips * ((columns + kWidth - 1) / kWidth) *
                           static_cast<uint32_t>(product.depth) / kStepsPerLine;
  const int64_t step = std::min(static_cast<uint32_t>(product.ahead.size()) / fetches, 64U);
  const std::byte* ahead = product.ahead.data();
  // Of even height: a last strip of one or two rows would take as long as one of four.
  const uint32_t height = rows / strips;
  const uint32_t taller = rows % strips;
  for (int64_t column = 0; column < columns; column += kWidth) {
    const auto& kernels = column + kWidth <= columns ? kWide : kNarrow;
    const float* b = product.b + column / kPanelWidth * product.b_stride;
    for (int64_t strip = 0, row = 0; strip < strips; ++strip) {
      const int64_t count = height + (strip < taller ? 1 : 0);
      kernels[count - 1](product, product.a + row * kPanelWidth, b,
                         product.out + row * product.out_stride + column, ahead, step);
      row += count;
    }
  }
}

void Register(KernelTable& table) {
  table.transform_tile = Transform;
  table.multiply_tiles = MultiplyTiles;
}

}  // namespace
}  // namespace thimble::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace thimble {
const Registrars kWinogradRegistrars = THIMBLE_REGISTRARS(Register);
}  // namespace thimble
#endif
