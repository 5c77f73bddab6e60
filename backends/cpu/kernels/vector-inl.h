// Float vectors, and the helpers that several kernels share. Included once for each target.
#if defined(THIMBLE_KERNELS_VECTOR_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef THIMBLE_KERNELS_VECTOR_INL_H_
#undef THIMBLE_KERNELS_VECTOR_INL_H_
#else
#define THIMBLE_KERNELS_VECTOR_INL_H_
#endif

#include <cmath>
#include <cstdint>

#include "backends/cpu/kernels/kernels.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace thimble::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Every compiled target has vectors of a fixed size, so they can stand in arrays.
using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
using Mask = hn::Mask<Floats>;
inline constexpr Floats kFloats;
inline constexpr int64_t kLanes = hn::MaxLanes(kFloats);

HWY_INLINE Vector Splat(float x) { return hn::Set(kFloats, x); }

// Takes an address and not a pointer, since it may lie past the end of an operand.
HWY_INLINE void PrefetchToL2(uintptr_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(address), /*rw=*/0, /*locality=*/2);
}
HWY_INLINE void PrefetchToL2(const float* from, int64_t ahead) {
  PrefetchToL2(reinterpret_cast<uintptr_t>(from) + ahead * sizeof(float));
}

// The two ways to move a vector: all its lanes, or the first few of them at the end of a row.
struct Whole {
  HWY_INLINE Vector Load(const float* from) const { return hn::LoadU(kFloats, from); }
  HWY_INLINE Vector LoadOr(Vector, const float* from) const { return Load(from); }
  HWY_INLINE Vector KeepOr(Vector, Vector x) const { return x; }
  HWY_INLINE void Store(Vector x, float* to) const { hn::StoreU(x, kFloats, to); }
};
struct Part {
  HWY_INLINE Vector Load(const float* from) const { return hn::LoadN(kFloats, from, count); }
  HWY_INLINE Vector LoadOr(Vector rest, const float* from) const {
    return hn::LoadNOr(rest, kFloats, from, count);
  }
  HWY_INLINE Vector KeepOr(Vector rest, Vector x) const {
    return hn::IfThenElse(hn::FirstN(kFloats, count), x, rest);
  }
  HWY_INLINE void Store(Vector x, float* to) const { hn::StoreN(x, kFloats, to, count); }
  size_t count;
};

// Calls `body(i, lanes)` for each vector of `count` floats, where `lanes` is a Whole or a Part.
template <typename Body>
HWY_INLINE void ForEachVector(int64_t count, const Body& body) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) body(i, Whole{});
  if (i < count) body(i, Part{static_cast<size_t>(count - i)});
}

// Four elements from `source(column)`, and from every fourth column after it, to fill a vector.
template <typename Tag, typename Source>
HWY_INLINE hn::Vec<Tag> LoadQuads(Tag d, const Source& source, int64_t column) {
  if constexpr (hn::MaxLanes(Tag()) == 4) {
    return hn::LoadU(d, source(column));
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(d, LoadQuads(half, source, column + hn::MaxLanes(half)),
                       LoadQuads(half, source, column));
  }
}

// For 32-bit lanes: the four elements at `source(i)` become lane i of four rows.
template <typename Tag, typename Source>
HWY_INLINE void TransposeFourRows(Tag d, const Source& source, hn::TFromD<Tag>* to,
                                  int64_t row_stride) {
  const auto a = LoadQuads(d, source, 0);
  const auto b = LoadQuads(d, source, 1);
  const auto c = LoadQuads(d, source, 2);
  const auto e = LoadQuads(d, source, 3);
  const auto ac_low = hn::InterleaveLower(d, a, c);
  const auto be_low = hn::InterleaveLower(d, b, e);
  const auto ac_high = hn::InterleaveUpper(d, a, c);
  const auto be_high = hn::InterleaveUpper(d, b, e);
  hn::StoreU(hn::InterleaveLower(d, ac_low, be_low), d, to);
  hn::StoreU(hn::InterleaveUpper(d, ac_low, be_low), d, to + row_stride);
  hn::StoreU(hn::InterleaveLower(d, ac_high, be_high), d, to + 2 * row_stride);
  hn::StoreU(hn::InterleaveUpper(d, ac_high, be_high), d, to + 3 * row_stride);
}

// Highway leaves the result of Min and Max on NaN to the instruction set. These give NaN.
HWY_INLINE Vector MaxOrNan(Vector a, Vector b) {
  return hn::IfThenElse(hn::Or(hn::Gt(a, b), hn::IsNaN(a)), a, b);
}
HWY_INLINE Vector MinOrNan(Vector a, Vector b) {
  return hn::IfThenElse(hn::Or(hn::Lt(a, b), hn::IsNaN(a)), a, b);
}

// Limits `x` to bounds that are not NaN, and lets NaN through.
HWY_INLINE Vector ClampKeepingNan(Vector x, Vector low, Vector high) {
#if HWY_ARCH_X86
  // These instructions give their second operand if either is NaN.
  return hn::Min(high, hn::Max(low, x));
#else
  x = hn::IfThenElse(hn::Lt(x, low), low, x);
  return hn::IfThenElse(hn::Gt(x, high), high, x);
#endif
}

// Applies `finish` to kRows rows of kVectors sums, which belong at (row, column) of the result.
template <int kRows, int kVectors, typename Lanes>
HWY_INLINE void ApplyFinish(const Finish& finish, int64_t row, int64_t column, Lanes lanes,
                            Vector (&sums)[kRows][kVectors]) {
  if (finish.bias != nullptr) {
    HWY_UNROLL(16) for (int v = 0; v < kVectors; ++v) {
      const Vector bias = lanes.Load(finish.bias + column + v * kLanes);
      HWY_UNROLL(16) for (int r = 0; r < kRows; ++r) sums[r][v] = hn::Add(sums[r][v], bias);
    }
  }
  if (finish.residual != nullptr) {
    HWY_UNROLL(16) for (int r = 0; r < kRows; ++r) {
      const float* residual = finish.residual + (row + r) * finish.residual_stride + column;
      HWY_UNROLL(16)
      for (int v = 0; v < kVectors; ++v)
        sums[r][v] = hn::Add(sums[r][v], lanes.Load(residual + v * kLanes));
    }
  }
  if (finish.clamp) {
    const Vector low = Splat(finish.low);
    const Vector high = Splat(finish.high);
    // All ones, which is a NaN, if a bound is NaN.
    const Vector poison = hn::VecFromMask(kFloats, hn::IsEitherNaN(low, high));
    HWY_UNROLL(16) for (int r = 0; r < kRows; ++r) {
      HWY_UNROLL(16)
      for (int v = 0; v < kVectors; ++v)
        sums[r][v] = hn::Or(ClampKeepingNan(sums[r][v], low, high), poison);
    }
  }
}

}  // namespace thimble::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
