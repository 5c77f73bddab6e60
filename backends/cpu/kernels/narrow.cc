// What reads narrow weights: their widening to f32 panels, and the product in integers.
#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "ir/compact.h"

#include "backends/cpu/kernels/dispatch.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/narrow.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
// clang-format on

#include "backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace thimble::HWY_NAMESPACE {
namespace {

constexpr int kPanelVectors = kPanelWidth / kLanes;
constexpr hn::RebindToSigned<Floats> kSums;
constexpr hn::Repartition<int16_t, Floats> kPairs;
using Sums = hn::Vec<decltype(kSums)>;

// A panel's width of elements from `from`, of which only `count` may be read.
template <typename T>
HWY_INLINE const T* Padded(const T* from, int64_t count, T (&room)[kPanelWidth]) {
  if (HWY_LIKELY(count >= kPanelWidth)) return from;
  std::memset(static_cast<void*>(room), 0, sizeof(room));
  std::copy_n(from, count, room);
  return room;
}

template <typename T>
HWY_INLINE Sums LoadBytes(const T* from) {
  return hn::PromoteTo(kSums, hn::LoadU(hn::Rebind<T, Floats>(), from));
}

// Each format gives a vector of row `k` of a panel, and one of the zeros.
template <typename T>
struct WholeCodes {
  using Element = T;

  HWY_INLINE Vector Zeros(const T* from) const {
    if constexpr (sizeof(T) == 1) {
      return hn::ConvertTo(kFloats, LoadBytes(from));
    } else {
      const Vector x = hn::PromoteTo(kFloats, hn::LoadU(hn::Rebind<T, Floats>(), from));
      if constexpr (HWY_TARGET == HWY_SSE2 && std::is_same_v<T, hwy::float16_t>) {
        // Highway's stand-in for the instruction reads infinity and NaN as numbers from 2^16 on.
        return hn::IfThenElse(hn::Ge(hn::Abs(x), Splat(0x1p16f)), hn::Or(x, hn::Inf(kFloats)), x);
      }
      return x;
    }
  }
  HWY_INLINE Vector Row(const T* panel, int64_t k) const { return Zeros(panel + k * kPanelWidth); }
};

struct HalfBytes {
  using Element = uint8_t;

  HWY_INLINE Vector Zeros(const uint8_t* from) const {
    const Sums codes = hn::And(LoadBytes(from), hn::Set(kSums, mask));
    return hn::ConvertTo(kFloats, hn::Xor(codes, hn::Set(kSums, flip)));
  }
  HWY_INLINE Vector Row(const uint8_t* panel, int64_t k) const {
    const Sums both = LoadBytes(panel + (k >> 1) * kPanelWidth);
    return hn::ConvertTo(
        kFloats, (k & 1) != 0 ? hn::ShiftRight<4>(both) : hn::And(both, hn::Set(kSums, 15)));
  }

  int32_t mask, flip;
};

template <typename Format>
void WidenAs(Format format, const NarrowPanels& weights, int64_t first, int64_t depth, float* to) {
  using T = typename Format::Element;
  // The next chunk of a panel follows this one, but the hardware sees too short a stream.
  constexpr uintptr_t kAheadBytes = 1024;
  for (int64_t column = 0; column < weights.columns; column += kPanelWidth) {
    const T* panel =
        reinterpret_cast<const T*>(weights.codes + column / kPanelWidth * weights.panel_bytes);
    int64_t block = first / weights.block;
    for (int64_t k = first; k < first + depth; ++block) {
      const int64_t at = block * weights.block_stride + column;
      T zero_room[kPanelWidth];
      float scale_room[kPanelWidth];
      const int64_t count = weights.columns - column;
      const T* zero_row = Padded(static_cast<const T*>(weights.zeros) + at, count, zero_room);
      const float* scale_row =
          Padded(static_cast<const float*>(weights.scales) + at, count, scale_room);
      Vector zeros[kPanelVectors], scales[kPanelVectors];
      HWY_UNROLL(4) for (int v = 0; v < kPanelVectors; ++v) {
        zeros[v] = format.Zeros(zero_row + v * kLanes);
        scales[v] = hn::LoadU(kFloats, scale_row + v * kLanes);
      }
      const auto widen = [&](int64_t row) HWY_ATTR __attribute__((always_inline)) {
        HWY_UNROLL(4) for (int v = 0; v < kPanelVectors; ++v) {
          const Vector centred = hn::Sub(format.Row(panel + v * kLanes, row), zeros[v]);
          hn::Store(hn::Mul(centred, scales[v]), kFloats, to + v * kLanes);
        }
        to += kPanelWidth;
      };
      const int64_t end = k + std::min(first + depth - k, weights.block - k % weights.block);
      if ((k & 1) != 0) widen(k++);
      HWY_UNROLL(1) for (; k + 2 <= end; k += 2) {
        constexpr int64_t kRowBits = std::is_same_v<Format, HalfBytes> ? 4 : 8 * sizeof(T);
        PrefetchToL2(reinterpret_cast<uintptr_t>(panel) + k * (kRowBits * kPanelWidth / 8) +
                     kAheadBytes);
        // Spelled so that the compiler knows which half of a byte each row takes.
        widen(k & ~int64_t{1});
        widen(k | 1);
      }
      if (k < end) widen(k++);
    }
  }
}

void WidenPanels(const NarrowPanels& weights, int64_t first, int64_t depth, float* to) {
  const auto widen = [&](auto format) HWY_ATTR { WidenAs(format, weights, first, depth, to); };
  switch (weights.type) {
    case DType::kF16:
      return widen(WholeCodes<hwy::float16_t>());
    case DType::kBF16:
      return widen(WholeCodes<hwy::bfloat16_t>());
    case DType::kI8:
      return widen(WholeCodes<int8_t>());
    case DType::kU8:
      return widen(WholeCodes<uint8_t>());
    default:
      return widen(
          HalfBytes{static_cast<int32_t>(FormatOf(weights.type).mask()), PairedFlip(weights.type)});
  }
}

// The sums, a row of the panel and two more vectors must fit the register file. NEON keeps each sum
// in two.
#if HWY_TARGET == HWY_AVX3
constexpr int kIntegerRows = 8;
#elif HWY_TARGET == HWY_AVX2
constexpr int kIntegerRows = 6;
#else
constexpr int kIntegerRows = 2;
#endif
// A piece of a panel, widened, and the sums of a group of rows each take half of L1.
constexpr int64_t kIntegerDepth = 512;
constexpr int64_t kGroupRows = 264;

HWY_NOINLINE void StoreSums(const IntegerProduct& product, int64_t row, int64_t rows,
                            int64_t column, const int32_t* sums) {
  const int64_t count = std::min(kPanelWidth, product.weights.columns - column);
  for (int64_t r = row; r < row + rows; ++r, sums += kPanelWidth) {
    const int64_t at = r * product.out_stride + column;
    if (!product.gives_floats) {
      const uint32_t* scales = static_cast<const uint32_t*>(product.weights.scales) + column;
      uint32_t* out = static_cast<uint32_t*>(product.out) + at;
      for (int64_t i = 0; i < count; ++i) out[i] = static_cast<uint32_t>(sums[i]) * scales[i];
      continue;
    }
    const float* scales = static_cast<const float*>(product.weights.scales) + column;
    ForEachVector(count, [&](int64_t i, auto lanes) HWY_ATTR {
      Vector sum[1][1] = {
          {hn::Mul(hn::ConvertTo(kFloats, hn::Load(kSums, sums + i)), lanes.Load(scales + i))}};
      ApplyFinish(product.finish, r, column + i, lanes, sum);
      lanes.Store(sum[0][0], static_cast<float*>(product.out) + at + i);
    });
  }
}

// Adds to `totals` the product of `depth` elements of kRows rows, from `first` on, with `pairs`.
// Each step multiplies two neighbours in a row into a pair of rows of the panel.
template <int kRows>
void MultiplyIntegerTile(const int16_t* const* starts, int64_t first, int64_t depth,
                         const int16_t* pairs, int32_t* totals) {
  Sums sums[kRows][kPanelVectors], odd_sums[kRows][kPanelVectors];
  const int16_t* rows[kRows];
  HWY_UNROLL(16) for (int r = 0; r < kRows; ++r) {
    rows[r] = starts[r] + first;
    HWY_UNROLL(4)
    for (int v = 0; v < kPanelVectors; ++v) sums[r][v] = odd_sums[r][v] = hn::Zero(kSums);
  }
  const auto step = [&](int64_t k, size_t bytes) HWY_ATTR __attribute__((always_inline)) {
    hn::Vec<decltype(kPairs)> weights[kPanelVectors];
    HWY_UNROLL(4) for (int v = 0; v < kPanelVectors; ++v) {
      weights[v] = hn::Load(kPairs, pairs + k * kPanelWidth + 2 * kLanes * v);
    }
    HWY_UNROLL(16) for (int r = 0; r < kRows; ++r) {
      int32_t pair = 0;
      std::memcpy(&pair, rows[r] + k, bytes);
      const auto x = hn::BitCast(kPairs, hn::Set(kSums, pair));
      HWY_UNROLL(4) for (int v = 0; v < kPanelVectors; ++v) {
        sums[r][v] =
            hn::ReorderWidenMulAccumulate(kSums, x, weights[v], sums[r][v], odd_sums[r][v]);
      }
    }
  };
  const int64_t even = depth & ~int64_t{1};
  HWY_UNROLL(1) for (int64_t k = 0; k < even; k += 2) step(k, 2 * sizeof(int16_t));
  if (even < depth) step(even, sizeof(int16_t));

  HWY_UNROLL(16) for (int r = 0; r < kRows; ++r) {
    HWY_UNROLL(4) for (int v = 0; v < kPanelVectors; ++v) {
      int32_t* total = totals + r * kPanelWidth + v * kLanes;
      const Sums sum = hn::RearrangeToOddPlusEven(sums[r][v], odd_sums[r][v]);
      hn::Store(first == 0 ? sum : hn::Add(sum, hn::Load(kSums, total)), kSums, total);
    }
  }
}

template <size_t... kCounts>
constexpr auto IntegerTiles(std::index_sequence<kCounts...>) {
  return std::array{MultiplyIntegerTile<kCounts + 1>...};
}

// Gives `depth` rows of a panel from `first` on, which is even, less their zeros.
void CentrePairs(const NarrowPanels& weights, int64_t column, int64_t first, int64_t depth,
                 int16_t* pairs) {
  HWY_ALIGN int16_t zeros[2 * kPanelWidth] = {};
  for (int64_t i = 0; i < std::min(kPanelWidth, weights.columns - column); ++i) {
    const uint8_t code = static_cast<const uint8_t*>(weights.zeros)[column + i];
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8_t holds a number.
    zeros[2 * i] = zeros[2 * i + 1] = static_cast<int8_t>(code ^ PairedFlip(weights.type));
  }
  const auto* codes = reinterpret_cast<const int8_t*>(
      weights.codes + column / kPanelWidth * weights.panel_bytes + first * kPanelWidth);
  for (int64_t at = 0; at < depth * kPanelWidth; at += 2 * kPanelWidth) {
    PrefetchToL2(reinterpret_cast<uintptr_t>(codes) + at + depth * kPanelWidth);
    HWY_UNROLL(4) for (int64_t i = 0; i < 2 * kPanelWidth; i += 2 * kLanes) {
      const auto narrow = hn::LoadU(hn::Rebind<int8_t, decltype(kPairs)>(), codes + at + i);
      hn::Store(hn::Sub(hn::PromoteTo(kPairs, narrow), hn::Load(kPairs, zeros + i)), kPairs,
                pairs + at + i);
    }
  }
}

void MultiplyIntegers(const IntegerProduct& product) {
  static constexpr auto kTiles = IntegerTiles(std::make_index_sequence<kIntegerRows>());
  HWY_ALIGN int16_t pairs[kIntegerDepth * kPanelWidth];
  HWY_ALIGN int32_t totals[kGroupRows * kPanelWidth];
  for (int64_t row = 0; row < std::ssize(product.rows); row += kGroupRows) {
    const int64_t rows = std::min(kGroupRows, std::ssize(product.rows) - row);
    for (int64_t column = 0; column < product.weights.columns; column += kPanelWidth) {
      for (int64_t k = 0; k == 0 || k < product.depth; k += kIntegerDepth) {
        const int64_t depth = std::min(kIntegerDepth, product.depth - k);
        CentrePairs(product.weights, column, k, depth, pairs);
        for (int64_t r = 0; r < rows; r += kIntegerRows) {
          kTiles[std::min<int64_t>(kIntegerRows, rows - r) - 1](&product.rows[row + r], k, depth,
                                                                pairs, totals + r * kPanelWidth);
        }
      }
      StoreSums(product, row, rows, column, totals);
    }
  }
}

void Register(KernelTable& table) {
  table.widen_panels = WidenPanels;
  table.multiply_integers = MultiplyIntegers;
}

}  // namespace
}  // namespace thimble::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace thimble {
const Registrars kNarrowRegistrars = THIMBLE_REGISTRARS(Register);
}  // namespace thimble
#endif
