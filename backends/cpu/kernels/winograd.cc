// The transforms of Winograd's F(4x4, 3x3), with channels across the lanes.
//
// They evaluate and interpolate polynomials at 0, +-kNear, +-kFar and infinity. The usual points, 1
// and 2, would save a few multiplications and give several times the rounding error.
#include <algorithm>

#include "backends/cpu/kernels/dispatch.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/winograd.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
// clang-format on

#include "backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace thimble::HWY_NAMESPACE {
namespace {

using Kind = TileTransform::Kind;

constexpr float kNear = 0.625f;
constexpr float kFar = 1.5f;
constexpr float kNear2 = kNear * kNear;
constexpr float kFar2 = kFar * kFar;

// a * x + y
HWY_INLINE Vector Axpy(float a, Vector x, Vector y) { return hn::MulAdd(Splat(a), x, y); }

// The numerators of the six Lagrange polynomials, as weights on a line of the input.
HWY_INLINE void Interpolate(const Vector* d, Vector* out) {
  out[0] = Axpy(kNear2 * kFar2, d[0], Axpy(-kNear2 - kFar2, d[2], d[4]));
  out[5] = Axpy(kNear2 * kFar2, d[1], Axpy(-kNear2 - kFar2, d[3], d[5]));
  const auto pair = [&](float point, float other_squared, Vector* to) HWY_ATTR {
    const Vector even = Axpy(-other_squared, d[2], d[4]);
    const Vector odd = Axpy(-other_squared, d[1], d[3]);
    to[0] = hn::MulAdd(Splat(point), odd, even);
    to[1] = hn::NegMulAdd(Splat(point), odd, even);
  };
  pair(kNear, kFar2, out + 1);
  pair(kFar, kNear2, out + 3);
}

// Their denominators, which go with the filter.
HWY_INLINE void Normalize(Vector* x) {
  constexpr float kNearScale = 1 / (2 * kNear2 * (kNear2 - kFar2));
  constexpr float kFarScale = 1 / (2 * kFar2 * (kFar2 - kNear2));
  constexpr float kScales[] = {1 / (kNear2 * kFar2), kNearScale, kNearScale, kFarScale, kFarScale};
  HWY_UNROLL(8) for (int i = 0; i < 5; ++i) x[i] = hn::Mul(x[i], Splat(kScales[i]));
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
HWY_INLINE void TransformLine(Vector* in, Vector* out) {
  if constexpr (kKind == Kind::kInput) Interpolate(in, out);
  if constexpr (kKind == Kind::kOutput) Collect<4>(in, out);
  if constexpr (kKind == Kind::kOutputGrad) Evaluate<4>(in, out);
  if constexpr (kKind == Kind::kFilter) {
    Evaluate<3>(in, out);
    Normalize(out);
  }
  if constexpr (kKind == Kind::kFilterGrad) {
    Normalize(in);
    Collect<3>(in, out);
  }
}

// A panel at a time, so that each cache line is read or written in one go.
template <Kind kKind, int kIn, int kOut>
HWY_NOINLINE void TransformTile(const TileTransform& tile) {
  constexpr int kVectors = kPanelWidth / kLanes;
  const float* const* from = tile.from;
  float* const* to = tile.to;
  const int64_t from_ahead = tile.from_ahead;
  const int64_t to_ahead = tile.to_ahead;
  for (int64_t panel = 0; panel < tile.panels; ++panel) {
    const int64_t from_offset = panel * tile.from_stride;
    const int64_t to_offset = panel * tile.to_stride;
    Vector half[kIn][kVectors][kOut];
    HWY_UNROLL(1) for (int row = 0; row < kIn; ++row) {
      if (from_ahead != 0) {
        // The first two of six columns are the last two of the tile before.
        HWY_UNROLL(8)
        for (int i = std::max(kIn - 4, 0); i < kIn; ++i)
          PrefetchToL2(from[row * kIn + i], from_offset + from_ahead);
      }
      HWY_UNROLL(4) for (int v = 0; v < kVectors; ++v) {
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
      HWY_UNROLL(4) for (int v = 0; v < kVectors; ++v) {
        Vector in[kIn];
        Vector out[kOut];
        HWY_UNROLL(8) for (int i = 0; i < kIn; ++i) in[i] = half[i][v][column];
        TransformLine<kKind>(in, out);
        HWY_UNROLL(8)
        for (int i = 0; i < kOut; ++i) hn::StoreU(out[i], kFloats, places[i] + v * kLanes);
      }
    }
  }
}

void Transform(const TileTransform& tile) {
  switch (tile.kind) {
    case Kind::kInput:
      return TransformTile<Kind::kInput, 6, 6>(tile);
    case Kind::kFilter:
      return TransformTile<Kind::kFilter, 3, 6>(tile);
    case Kind::kOutput:
      return TransformTile<Kind::kOutput, 6, 4>(tile);
    case Kind::kOutputGrad:
      return TransformTile<Kind::kOutputGrad, 4, 6>(tile);
    case Kind::kFilterGrad:
      return TransformTile<Kind::kFilterGrad, 6, 3>(tile);
  }
}

void Register(KernelTable& table) { table.transform_tile = Transform; }

}  // namespace
}  // namespace thimble::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace thimble {
const Registrars kWinogradRegistrars = THIMBLE_REGISTRARS(Register);
}  // namespace thimble
#endif
