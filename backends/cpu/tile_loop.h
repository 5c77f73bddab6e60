// Walks tensors of one shape, each with its own strides, as two-dimensional tiles.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "backends/cpu/steps.h"

namespace thimble {

// Positions in row-major order over some axes, as offsets by those axes' strides.
class OffsetMap {
 public:
  OffsetMap() = default;
  OffsetMap(absl::Span<const int64_t> sizes, absl::Span<const int64_t> strides);

  int64_t count() const { return count_; }
  int64_t Offset(int64_t position) const;
  // `base` plus the offsets of the positions from `first` on, one for each element of `out`.
  template <typename Place>
  void Fill(Place base, int64_t first, absl::Span<Place> out) const {
    const Axis inner = axes_.empty() ? Axis{1, 0} : axes_[0];
    for (int64_t done = 0; done < std::ssize(out);) {
      const Place start = base + Offset(first + done);
      const int64_t count =
          std::min(std::ssize(out) - done, inner.size - (first + done) % inner.size);
      for (int64_t i = 0; i < count; ++i) out[done + i] = start + i * inner.stride;
      done += count;
    }
  }
  Ints All() const;

 private:
  struct Axis {
    int64_t size, stride;
  };
  std::vector<Axis> axes_;  // Innermost first.
  int64_t count_ = 1;
};

// The strides with which `operand` broadcasts to a result of `rank`.
Ints BroadcastStrides(const Operand& operand, int rank);

std::vector<DType> TypesOf(absl::Span<const Operand> operands);

struct SharedAxis {
  int64_t size;
  Ints strides;  // One for each operand.
};

// Innermost first, without axes of size 1, and with neighbours merged where every operand allows.
// There are at least two.
std::vector<SharedAxis> MergeAxes(const Ints& shape, const std::vector<Ints>& strides);
// The positions over `axes`, which are innermost first, for one of their operands.
OffsetMap OffsetsOver(absl::Span<const SharedAxis> axes, size_t operand);

class TileLoop {
 public:
  static constexpr int kMaxOperands = kMaxRank + 1;
  static_assert(kMaxOperands > kMaxScalarInputs);

  // Called with a tile's size, its place in each input, and its place in the output.
  using Body =
      absl::FunctionRef<void(int64_t rows, int64_t columns, const Tile* inputs, MutableTile out)>;

  // The inputs broadcast to the shape of `out`, which is not empty.
  TileLoop(absl::Span<const Operand> inputs, const Operand& out);

  // `operands` has the address of each input and then of the output.
  void Run(ThreadPool& pool, Operands operands, Body body) const;

 private:
  struct Layout {
    int64_t element_bytes, row_stride, column_stride;
    OffsetMap planes;
  };

  std::vector<Layout> layouts_;
  int64_t rows_, columns_;
  int64_t tile_rows_, tile_columns_;
};

}  // namespace thimble
