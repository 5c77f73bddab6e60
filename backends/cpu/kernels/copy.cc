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

  // Square blocks use up each cache line of both sides while it is in the cache.
  template <typename Body>
  HWY_INLINE void ForEachBlock(const Body& body) const {
    constexpr int64_t kBlock = 16;
    for (int64_t row = 0; row < rows; row += kBlock) {
      for (int64_t column = 0; column < columns; column += kBlock)
        body(row, std::min(row + kBlock, rows), column, std::min(column + kBlock, columns));
    }
  }

  // Needs four rows and a vector of columns. A ragged end overlaps what is before it.
  template <typename Tag>
  void Transpose(Tag d) const {
    constexpr int64_t kWidth = hn::MaxLanes(Tag());
    Copier local = *this;  // So that stores do not force the strides to be read again.
    local.from.row_stride = local.to.column_stride = 1;
    local.ForEachBlock([&](int64_t row, int64_t end_row, int64_t column, int64_t end) HWY_ATTR {
      for (; row < end_row; row += 4) {
        for (int64_t c = column; c < end; c += kWidth) {
          const int64_t top = std::min(row, end_row - 4);
          const int64_t left = std::min(c, end - kWidth);
          TransposeFourRows(
              d, [&](int64_t i) HWY_ATTR { return local.From(top, left + i); }, local.To(top, left),
              local.to.row_stride);
        }
      }
    });
  }

  // Three planes become pixels, as for an image in colour. A ragged end overlaps what is before it.
  void InterleaveThreeRows() const {
    const hn::ScalableTag<Bits> d;
    for (int64_t next = 0; next < columns; next += kLanes) {
      const int64_t c = std::min(next, columns - kLanes);
      hn::StoreInterleaved3(hn::LoadU(d, From(0, c)), hn::LoadU(d, From(1, c)),
                            hn::LoadU(d, From(2, c)), d, To(0, c));
    }
  }

  void Run() const {
    if (to.column_stride == 1 && from.column_stride == 1) return DenseRows();
    if (to.column_stride == 1 && from.column_stride == 0) return FillRows();
    if constexpr (sizeof(Bits) == 4) {
      if (rows == 3 && columns >= kLanes && from.column_stride == 1 && to.row_stride == 1 &&
          to.column_stride == 3) {
        return InterleaveThreeRows();
      }
      if (from.row_stride == 1 && to.column_stride == 1 && rows >= 4 && columns >= 4) {
        return columns >= kLanes ? Transpose(hn::ScalableTag<Bits>())
                                 : Transpose(hn::FixedTag<Bits, 4>());
      }
    }
    ForEachBlock([&](int64_t row, int64_t end_row, int64_t column, int64_t end_column)
                     HWY_ATTR { Elements(row, end_row, column, end_column); });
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
