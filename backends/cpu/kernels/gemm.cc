// The f32 matrix product that matmul, convolution and attention all run on.
//
// A tile of rows by panels accumulates in registers: each step broadcasts one element of each row
// and multiplies it into one row of each panel. The rows stay in L1 while a block of panels
// streams from L2, and meanwhile the next block is fetched from memory.
#include <algorithm>
#include <array>
#include <utility>

#include "backends/cpu/kernels/dispatch.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/gemm.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
// clang-format on

#include "backends/cpu/kernels/vector-inl.h"
#include "hwy/cache_control.h"

HWY_BEFORE_NAMESPACE();
namespace thimble::HWY_NAMESPACE {
namespace {

constexpr int kPanelVectors = kPanelWidth / kLanes;
constexpr int kHalfPanel = std::max(kPanelVectors / 2, 1);

// The sums, one row of the panels and a broadcast element must fit the register file.
#if HWY_TARGET == HWY_AVX3
// 10 loads for 24 multiply-adds. On Zen 4, models run 1 to 8% faster than with 8 by 32.
constexpr int kTileRows = 6;
constexpr int kTilePanels = 4;
#elif HWY_TARGET == HWY_SSE2
constexpr int kTileRows = 2;
constexpr int kTilePanels = 1;
#else
constexpr int kTileRows = 6;
constexpr int kTilePanels = 1;
#endif
// A single row has too few sums to hide the latency of a multiply-add, so it takes more panels.
constexpr int kSingleRowPanels = std::min(4, 8 / kPanelVectors);

// The depth of one pass. With 64 columns, the panels in use and those being fetched fill half of a
// 512 KiB L2.
constexpr int64_t kMaxDepth = 512;
// A transposed A is gathered into L1 a few strips at a time, enough to use whole cache lines.
constexpr int64_t kGatheredDepth = 256;
constexpr int64_t kGatheredRows = kTileRows == 6 ? 24 : 16;
constexpr int64_t kGatheredStride = kGatheredDepth + kPanelWidth;
// The hardware's prefetch does not follow rows of up to this many floats that are read side by
// side.
constexpr int64_t kShortRow = 256;
// A shallow tile is done before its own place in the result could arrive, so each fetches a later
// one.
constexpr int64_t kStripsAhead = 3;
// The depth loop issues one prefetch for this many steps.
constexpr int kUnroll = 4;

// One pass over part of the depth: `length` floats from `begin` on in each of some runs.
struct Pass {
  const float* const* rows;  // Those of the strip at hand.
  const int64_t* offsets;
  int64_t run_count;
  int64_t begin;
  int64_t length;
  int64_t panel_stride;
  bool is_first;
  bool is_last;
  int64_t prefetch_step;  // In bytes.
};

HWY_INLINE float* OutRow(const GemmBlock& block, int64_t row) {
  return block.out +
         (block.out_offsets == nullptr ? row * block.out_stride : block.out_offsets[row]);
}

// The last panel of a matrix may be cut short, and goes through memory.
HWY_NOINLINE void StoreRagged(const GemmBlock& block, const Pass& pass, int64_t row, int64_t column,
                              const float* sums, int64_t row_count, int64_t sums_stride) {
  for (int64_t r = 0; r < row_count; ++r) {
    float* out = OutRow(block, row + r) + column;
    ForEachVector(block.columns - column, [&](int64_t i, auto lanes) HWY_ATTR {
      Vector sum[1][1] = {{hn::Load(kFloats, sums + r * sums_stride + i)}};
      if (!pass.is_first) sum[0][0] = hn::Add(sum[0][0], lanes.Load(out + i));
      if (pass.is_last) ApplyFinish(block.finish, row + r, column + i, lanes, sum);
      lanes.Store(sum[0][0], out + i);
    });
  }
}

// `out` holds the starts of the tile's rows in the result.
template <int kRows, int kVectors>
HWY_INLINE void StoreTile(const GemmBlock& block, const Pass& pass, int64_t row, int64_t column,
                          float* const* out, Vector (&sums)[kRows][kVectors]) {
  if (HWY_UNLIKELY(column + kVectors * kLanes > block.columns)) {
    HWY_ALIGN float spilled[kRows][kVectors * kLanes];
    HWY_UNROLL(16) for (int r = 0; r < kRows; ++r) {
      HWY_UNROLL(16)
      for (int v = 0; v < kVectors; ++v) hn::Store(sums[r][v], kFloats, &spilled[r][v * kLanes]);
    }
    StoreRagged(block, pass, row, column, spilled[0], kRows, kVectors * kLanes);
    return;
  }
  if (!pass.is_first) {
    HWY_UNROLL(16) for (int r = 0; r < kRows; ++r) {
      HWY_UNROLL(16)
      for (int v = 0; v < kVectors; ++v)
        sums[r][v] = hn::Add(sums[r][v], hn::LoadU(kFloats, out[r] + column + v * kLanes));
    }
  }
  if (pass.is_last) ApplyFinish(block.finish, row, column, Whole{}, sums);
  HWY_UNROLL(16) for (int r = 0; r < kRows; ++r) {
    float* to = out[r] + column;
    HWY_UNROLL(16)
    for (int v = 0; v < kVectors; ++v) hn::StoreU(sums[r][v], kFloats, to + v * kLanes);
  }
}

template <int kRows, int kVectors>
HWY_NOINLINE void MultiplyTile(const GemmBlock& block, const Pass& pass, int64_t row,
                               int64_t column, float* const* out, const float* panel,
                               uintptr_t prefetch) {
  constexpr int kPanels = std::max(kVectors / kPanelVectors, 1);
  Vector sums[kRows][kVectors];
  HWY_UNROLL(16) for (int r = 0; r < kRows; ++r) {
    HWY_UNROLL(16) for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Zero(kFloats);
    HWY_UNROLL(16)
    for (int p = 0; p < kPanels; ++p)
      PrefetchToL2(out[r], kStripsAhead * kRows * block.out_stride + column + p * kPanelWidth);
  }
  if (pass.is_last && block.finish.residual != nullptr) {
    HWY_UNROLL(16) for (int r = 0; r < kRows; ++r) {
      const float* residual = block.finish.residual + (row + r) * block.finish.residual_stride;
      HWY_UNROLL(16)
      for (int p = 0; p < kPanels; ++p) hwy::Prefetch(residual + column + p * kPanelWidth);
    }
  }

  const float* rows[kRows];
  HWY_UNROLL(16) for (int r = 0; r < kRows; ++r) rows[r] = pass.rows[r];
  const int64_t panel_stride = pass.panel_stride;
  const auto step = [&](int64_t k) HWY_ATTR __attribute__((always_inline)) {
    Vector weights[kVectors];
    HWY_UNROLL(16) for (int v = 0; v < kVectors; ++v) {
      weights[v] =
          hn::Load(kFloats, panel + v / kPanelVectors * panel_stride + v % kPanelVectors * kLanes);
    }
    HWY_UNROLL(16) for (int r = 0; r < kRows; ++r) {
      const Vector x = Splat(rows[r][k]);
      HWY_UNROLL(16)
      for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(x, weights[v], sums[r][v]);
    }
    panel += kPanelWidth;
  };
  const int64_t prefetch_step = pass.prefetch_step;
  for (int64_t run = 0; run < pass.run_count; ++run) {
    int64_t k = pass.offsets[run] + pass.begin;
    const int64_t end = k + pass.length;
    HWY_UNROLL(1) for (; k <= end - kUnroll; k += kUnroll) {
      HWY_UNROLL(16) for (int p = 0; p < kPanels; ++p) {
        PrefetchToL2(prefetch + p * panel_stride * sizeof(float));
      }
      prefetch += prefetch_step;
      HWY_UNROLL(16) for (int u = 0; u < kUnroll; ++u) step(k + u);
    }
    HWY_UNROLL(1) for (; k < end; ++k) step(k);
  }
  StoreTile(block, pass, row, column, out, sums);
}

using TileFunction = decltype(&MultiplyTile<1, 1>);

// The tiles of kRows rows: for half a panel, for one, for two and so on.
template <int kRows, size_t... kCounts>
constexpr auto Tiles(std::index_sequence<kCounts...>) {
  return std::array<TileFunction, sizeof...(kCounts) + 1>{
      MultiplyTile<kRows, kHalfPanel>, MultiplyTile<kRows, (kCounts + 1) * kPanelVectors>...};
}

// All the block's columns for kRows rows.
template <int kRows>
void MultiplyStrip(const GemmBlock& block, const Pass& pass, int64_t row, const float* panel,
                   uintptr_t prefetch) {
  constexpr int kPanels = kRows == 1 ? kSingleRowPanels : kTilePanels;
  static constexpr auto kTiles = Tiles<kRows>(std::make_index_sequence<kPanels>());
  float* out[kRows];
  HWY_UNROLL(16) for (int r = 0; r < kRows; ++r) out[r] = OutRow(block, row + r);
  for (int64_t column = 0; column < block.columns;) {
    const int64_t left = block.columns - column;
    int64_t panels = (left + kPanelWidth - 1) / kPanelWidth;
    // A last tile of one panel would have too few sums, so it shares with the one before.
    panels =
        kPanels > 2 && panels == kPanels + 1 ? kPanels - 1 : std::min<int64_t>(panels, kPanels);
    kTiles[left <= kHalfPanel * kLanes ? 0 : panels](block, pass, row, column, out, panel,
                                                     prefetch);
    column += panels * kPanelWidth;
    panel += panels * pass.panel_stride;
    prefetch += panels * pass.panel_stride * sizeof(float);
  }
}

template <size_t... kCounts>
constexpr auto Strips(std::index_sequence<kCounts...>) {
  return std::array{MultiplyStrip<kCounts + 1>...};
}

bool IsTransposed(const GemmBlock& block) {
  return block.run_length == 1 && block.run_offsets.size() > 1;
}

// Makes dense rows of those whose elements lie at `offsets`. Four rows that are neighbours in
// memory move together, even if that repeats some.
void GatherRows(std::span<const float* const> rows, std::span<const int64_t> offsets, float* to) {
  const int64_t depth = std::ssize(offsets);
  const auto starts_four = [&](int64_t r) {
    return r >= 0 && r + 4 <= std::ssize(rows) && rows[r + 1] == rows[r] + 1 &&
           rows[r + 2] == rows[r] + 2 && rows[r + 3] == rows[r] + 3;
  };
  std::array<int64_t, kGatheredRows> fours;
  int64_t count = 0;
  for (int64_t r = 0; r < std::ssize(rows);) {
    int64_t first = r;
    while (first > r - 4 && !starts_four(first)) --first;
    if (first > r - 4 && depth >= kLanes) {
      fours[count++] = first;
      r = first + 4;
    } else {
      for (int64_t k = 0; k < depth; ++k) to[r * kGatheredStride + k] = rows[r][offsets[k]];
      ++r;
    }
  }
  for (int64_t next = 0; count > 0 && next < depth; next += kLanes) {
    const int64_t k = std::min(next, depth - kLanes);
    for (const int64_t r : std::span(fours).first(count)) {
      TransposeFourRows(
          kFloats, [&](int64_t i) HWY_ATTR { return rows[r] + offsets[k + i]; },
          to + r * kGatheredStride + k, kGatheredStride);
    }
  }
}

// Each strip fetches its share of the panels from `next` on.
void RunPass(const GemmBlock& block, Pass pass, const float* panels, const float* next) {
  static constexpr auto kStrips = Strips(std::make_index_sequence<kTileRows>());
  constexpr int64_t kLine = kPanelWidth * sizeof(float);
  const int64_t row_count = std::ssize(block.rows);
  const int64_t strips = (row_count + kTileRows - 1) / kTileRows;
  // With few rows the loop is bound by memory anyway, and the hardware's prefetch does better.
  if (strips < 3) next = nullptr;
  pass.prefetch_step =
      next == nullptr ? 0 : std::min(kLine, (kUnroll * kLine + strips - 1) / strips);
  auto prefetch = reinterpret_cast<uintptr_t>(next == nullptr ? panels : next);
  // Strips of even height: a last strip of one or two rows would take as long as one of four.
  const int64_t height = row_count / strips;
  const int64_t taller = row_count % strips;
  const auto start = [&](int64_t strip) {
    return std::min(row_count, strip * height + std::min(strip, taller));
  };

  const bool gathers = IsTransposed(block);
  const std::span<const int64_t> offsets(pass.offsets, pass.run_count);
  HWY_ALIGN float gathered[kGatheredRows][kGatheredStride];
  std::array<const float*, kGatheredRows> gathered_rows;
  if (gathers) {
    static constexpr int64_t kOneRun = 0;
    for (int64_t r = 0; r < kGatheredRows; ++r) gathered_rows[r] = gathered[r];
    pass.offsets = &kOneRun;
    pass.length = std::exchange(pass.run_count, 1);
  } else {
    pass.rows = block.rows.data();
  }
  for (int64_t strip = 0; strip < strips; ++strip) {
    const int64_t row = start(strip);
    if (constexpr int64_t kGroup = kGatheredRows / kTileRows; gathers && strip % kGroup == 0) {
      GatherRows(block.rows.subspan(row, start(strip + kGroup) - row), offsets, gathered[0]);
      pass.rows = gathered_rows.data();
    }
    const int64_t rows = start(strip + 1) - row;
    if (!gathers && pass.run_count == 1 && pass.length <= kShortRow) {
      for (int64_t r = row + rows; r < start(strip + 2); ++r) {
        for (int64_t k = 0; k < pass.length; k += kPanelWidth)
          PrefetchToL2(block.rows[r], pass.offsets[0] + pass.begin + k);
      }
    }
    kStrips[rows - 1](block, pass, row, panels, prefetch);
    pass.rows += rows;
    prefetch += pass.prefetch_step * (pass.run_count * pass.length / kUnroll);
  }
}

// The largest share when `total` is split evenly into parts of at most `limit`.
int64_t EvenShare(int64_t total, int64_t limit) {
  const int64_t parts = std::max<int64_t>((total + limit - 1) / limit, 1);
  return (total + parts - 1) / parts;
}

void Gemm(const GemmBlock& block) {
  if (block.rows.empty()) return;
  const int64_t run_count = std::ssize(block.run_offsets);
  const int64_t depth = run_count * block.run_length;
  // A few rows read each weight once, so splitting the depth would only break up the streams.
  const int64_t limit = IsTransposed(block)
                            ? kGatheredDepth
                            : (std::ssize(block.rows) <= kTileRows ? 8 : 1) * kMaxDepth;
  // A pass takes several whole runs, or part of one.
  const int64_t length = EvenShare(block.run_length, limit);
  const int64_t runs =
      EvenShare(run_count, length == block.run_length ? limit / std::max<int64_t>(length, 1) : 1);
  int64_t done = 0;
  for (int64_t run = 0; run < run_count; run += runs) {
    int64_t begin = 0;
    do {
      Pass pass = {
          .offsets = &block.run_offsets[run],
          .run_count = std::min(runs, run_count - run),
          .begin = begin,
          .length = std::min(length, block.run_length - begin),
          .panel_stride = block.panel_stride > 0 ? block.panel_stride : depth * kPanelWidth,
          .is_first = done == 0 && !block.accumulate};
      const float* panels = block.panels + done * kPanelWidth;
      done += pass.run_count * pass.length;
      pass.is_last = done == depth;
      RunPass(block, pass, panels,
              pass.is_last ? block.next_panels : block.panels + done * kPanelWidth);
      if (pass.is_last) return;
      begin += length;
    } while (begin < block.run_length);
  }
}

// Rows kRow onwards of one panel of A. Their elements are neighbours, so one pointer serves all.
template <int kRow, int kPanels>
HWY_INLINE void MultiplyPanelRows(const PanelProduct& product, const float* a, const float* b,
                                  float* out) {
  constexpr int kStrips = (kPanelWidth - kRow + kTileRows - 1) / kTileRows;
  constexpr int kRows = (kPanelWidth - kRow) / kStrips;
  constexpr int kVectors = kPanels * kPanelVectors;
  const int64_t panel_stride = product.panel_stride;
  const int64_t out_stride = product.out_stride;
  Vector sums[kRows][kVectors];
  HWY_UNROLL(16) for (int r = 0; r < kRows; ++r) {
    HWY_UNROLL(16) for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Zero(kFloats);
    HWY_UNROLL(16)
    for (int p = 0; p < kPanels; ++p)
      hwy::Prefetch(out + (kRow + r) * out_stride + p * kPanelWidth);
  }
  const float* end = a + product.depth * kPanelWidth;
  HWY_UNROLL(2) for (const float* x = a, *y = b; x != end; x += kPanelWidth, y += kPanelWidth) {
    Vector weights[kVectors];
    HWY_UNROLL(16) for (int v = 0; v < kVectors; ++v) {
      weights[v] =
          hn::Load(kFloats, y + v / kPanelVectors * panel_stride + v % kPanelVectors * kLanes);
    }
    HWY_UNROLL(16) for (int r = 0; r < kRows; ++r) {
      HWY_UNROLL(16)
      for (int v = 0; v < kVectors; ++v)
        sums[r][v] = hn::MulAdd(Splat(x[kRow + r]), weights[v], sums[r][v]);
    }
  }
  const bool accumulate = product.accumulate;
  HWY_UNROLL(16) for (int r = 0; r < kRows; ++r) {
    HWY_UNROLL(16) for (int v = 0; v < kVectors; ++v) {
      float* place = out + (kRow + r) * out_stride + v * kLanes;
      if (accumulate) sums[r][v] = hn::Add(sums[r][v], hn::LoadU(kFloats, place));
      hn::StoreU(sums[r][v], kFloats, place);
    }
  }
  if constexpr (kStrips > 1) MultiplyPanelRows<kRow + kRows, kPanels>(product, a, b, out);
}

void MultiplyPanels(const PanelProduct& product) {
  for (int64_t row = 0; row < product.rows; row += kPanelWidth) {
    const float* a = product.a + row / kPanelWidth * product.panel_stride;
    for (int64_t column = 0; column < product.columns;) {
      const float* b = product.b + column / kPanelWidth * product.panel_stride;
      float* out = product.out + row * product.out_stride + column;
      if (column + kTilePanels * kPanelWidth <= product.columns) {
        MultiplyPanelRows<0, kTilePanels>(product, a, b, out);
        column += kTilePanels * kPanelWidth;
      } else if (constexpr int kHalf = (kTilePanels + 1) / 2;
                 column + kHalf * kPanelWidth <= product.columns) {
        MultiplyPanelRows<0, kHalf>(product, a, b, out);
        column += kHalf * kPanelWidth;
      } else {
        MultiplyPanelRows<0, 1>(product, a, b, out);
        column += kPanelWidth;
      }
    }
  }
}

void Register(KernelTable& table) {
  table.gemm = Gemm;
  table.multiply_panels = MultiplyPanels;
  table.gemm_rows = kTileRows;
  table.gemm_columns = kTilePanels * kPanelWidth;
}

}  // namespace
}  // namespace thimble::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace thimble {
const Registrars kGemmRegistrars = THIMBLE_REGISTRARS(Register);
}  // namespace thimble
#endif
