// Copies between strided tiles.
#include <algorithm>
#include <cstring>

#include "backends/cpu/kernels/dispatch.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/copy.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
// clang-format on

#include "backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace thimble::HWY_NAMESPACE {
namespace {

// Elements move as opaque bytes, since they may be of any type.
template <typename Bits>
struct Copier {
  HWY_INLINE const Bits* From(int64_t row, int64_t column) const {
    return static_cast<const Bits*>(from.data) + row * from.row_stride +
           column * from.column_stride;
  }
  HWY_INLINE Bits* To(int64_t row, int64_t column) const {
    return static_cast<Bits*>(to.data) + row * to.row_stride + column * to.column_stride;
  }

  void Elements(int64_t row, int64_t end_row, int64_t column, int64_t end_column) const {
    for (; row < end_row; ++row) {
      for (int64_t c = column; c < end_column; ++c)
        hwy::CopyBytes<sizeof(Bits)>(From(row, c), To(row, c));
    }
  }

  void DenseRows() const {
    const hn::ScalableTag<uint8_t> d;
    constexpr int64_t kWidth = hn::MaxLanes(d);
    const int64_t bytes = columns * static_cast<int64_t>(sizeof(Bits));
    for (int64_t row = 0; row < rows; ++row) {
      const auto* source = reinterpret_cast<const uint8_t*>(From(row, 0));
      auto* target = reinterpret_cast<uint8_t*>(To(row, 0));
      // A call of memcpy costs more than a few vectors do.
      if (bytes < kWidth || bytes > 8 * kWidth) {
        std::memcpy(target, source, bytes);
        continue;
      }
      for (int64_t i = 0; i < bytes - kWidth; i += kWidth)
        hn::StoreU(hn::LoadU(d, source + i), d, target + i);
      hn::StoreU(hn::LoadU(d, source + bytes - kWidth), d, target + bytes - kWidth);
    }
  }

  void FillRows() const {
    const hn::ScalableTag<Bits> d;
    constexpr int64_t kWidth = hn::MaxLanes(d);
    if (columns < kWidth) return Elements(0, rows, 0, columns);
    for (int64_t row = 0; row < rows; ++row) {
      Bits value = 0;
      hwy::CopyBytes<sizeof(Bits)>(From(row, 0), &value);
      const auto splat = hn::Set(d, value);
      Bits* target = To(row, 0);
      for (int64_t i = 0; i < columns - kWidth; i += kWidth) hn::StoreU(splat, d, target + i);
      hn::StoreU(splat, d, target + columns - kWidth);
    }
  }

  // Four columns, each dense in the source, become four dense rows.
  HWY_INLINE void Transpose4x4(int64_t row, int64_t column) const {
    const hn::FixedTag<Bits, 4> d;
    const auto a = hn::LoadU(d, From(row, column));
    const auto b = hn::LoadU(d, From(row, column + 1));
    const auto c = hn::LoadU(d, From(row, column + 2));
    const auto e = hn::LoadU(d, From(row, column + 3));
    const auto ac_low = hn::InterleaveLower(d, a, c);
    const auto be_low = hn::InterleaveLower(d, b, e);
    const auto ac_high = hn::InterleaveUpper(d, a, c);
    const auto be_high = hn::InterleaveUpper(d, b, e);
    hn::StoreU(hn::InterleaveLower(d, ac_low, be_low), d, To(row, column));
    hn::StoreU(hn::InterleaveUpper(d, ac_low, be_low), d, To(row + 1, column));
    hn::StoreU(hn::InterleaveLower(d, ac_high, be_high), d, To(row + 2, column));
    hn::StoreU(hn::InterleaveUpper(d, ac_high, be_high), d, To(row + 3, column));
  }

  // Square blocks use up each cache line of both sides while it is in the cache.
  void Blocks() const {
    constexpr int64_t kBlock = 16;
    for (int64_t row = 0; row < rows; row += kBlock) {
      for (int64_t column = 0; column < columns; column += kBlock) {
        const int64_t end_row = std::min(row + kBlock, rows);
        const int64_t end_column = std::min(column + kBlock, columns);
        int64_t r = row;
        if constexpr (sizeof(Bits) == 4) {
          for (; from.row_stride == 1 && to.column_stride == 1 && r + 4 <= end_row; r += 4) {
            int64_t c = column;
            for (; c + 4 <= end_column; c += 4) Transpose4x4(r, c);
            Elements(r, r + 4, c, end_column);
          }
        }
        Elements(r, end_row, column, end_column);
      }
    }
  }

  void Run() const {
    if (to.column_stride == 1 && from.column_stride == 1) return DenseRows();
    if (to.column_stride == 1 && from.column_stride == 0) return FillRows();
    Blocks();
  }

  int64_t rows, columns;
  Tile from;
  MutableTile to;
};

void Copy(int64_t element_bytes, int64_t rows, int64_t columns, Tile from, MutableTile to) {
  if (rows == 0 || columns == 0) return;
  // Short rows are cheaper to walk the other way.
  if (columns < 4 && rows > columns) {
    std::swap(rows, columns);
    std::swap(from.row_stride, from.column_stride);
    std::swap(to.row_stride, to.column_stride);
  }
  switch (element_bytes) {
    case 1:
      return Copier<uint8_t>{rows, columns, from, to}.Run();
    case 2:
      return Copier<uint16_t>{rows, columns, from, to}.Run();
    case 4:
      return Copier<uint32_t>{rows, columns, from, to}.Run();
    default:
      return Copier<uint64_t>{rows, columns, from, to}.Run();
  }
}

void Register(KernelTable& table) { table.copy = Copy; }

}  // namespace
}  // namespace thimble::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace thimble {
const Registrars kCopyRegistrars = THIMBLE_REGISTRARS(Register);
}  // namespace thimble
#endif
