#include "backends/cpu/tile_loop.h"

#include <array>
#include <cstdlib>
#include <utility>

namespace thimble {
namespace {

// If an input is transposed, its dense axis makes the rows, so that a tile uses whole cache lines.
void ChooseRowAxis(std::vector<SharedAxis>& axes) {
  for (size_t operand = 0; operand < axes[0].strides.size(); ++operand) {
    if (axes[0].strides[operand] == 0 || axes[0].strides[operand] == 1) continue;
    for (size_t i = 1; i < axes.size(); ++i) {
      if (axes[i].strides[operand] != 1) continue;
      std::swap(axes[1], axes[i]);
      return;
    }
  }
}

}  // namespace

OffsetMap::OffsetMap(absl::Span<const int64_t> sizes, absl::Span<const int64_t> strides)
    : count_(ElementCount(sizes)) {
  for (size_t i = sizes.size(); i-- > 0;) {
    if (sizes[i] == 1) continue;
    if (!axes_.empty() && strides[i] == axes_.back().stride * axes_.back().size) {
      axes_.back().size *= sizes[i];
    } else {
      axes_.push_back({sizes[i], strides[i]});
    }
  }
}

int64_t OffsetMap::Offset(int64_t position) const {
  int64_t offset = 0;
  for (const auto& [size, stride] : axes_) {
    if (position < size) return offset + position * stride;
    offset += position % size * stride;
    position /= size;
  }
  return offset;
}

Ints OffsetMap::All() const {
  Ints offsets(count_);
  Fill(int64_t{0}, 0, absl::MakeSpan(offsets));
  return offsets;
}

Ints BroadcastStrides(const Operand& operand, int rank) {
  return operand.rank() == 0 ? Ints(rank, 0) : operand.strides;
}

std::vector<DType> TypesOf(absl::Span<const Operand> operands) {
  std::vector<DType> types;
  for (const Operand& operand : operands) types.push_back(operand.dtype);
  return types;
}

std::vector<SharedAxis> MergeAxes(const Ints& shape, const std::vector<Ints>& strides) {
  std::vector<SharedAxis> axes;
  for (size_t i = shape.size(); i-- > 0;) {
    if (shape[i] == 1) continue;
    SharedAxis axis = {shape[i]};
    bool merges = !axes.empty();
    for (size_t operand = 0; operand < strides.size(); ++operand) {
      axis.strides.push_back(strides[operand][i]);
      merges = merges && strides[operand][i] == axes.back().strides[operand] * axes.back().size;
    }
    if (merges) {
      axes.back().size *= shape[i];
    } else {
      axes.push_back(std::move(axis));
    }
  }
  while (axes.size() < 2) axes.push_back({1, Ints(strides.size(), 0)});
  return axes;
}

OffsetMap OffsetsOver(absl::Span<const SharedAxis> axes, size_t operand) {
  Ints sizes;
  Ints strides;
  for (size_t i = axes.size(); i-- > 0;) {
    sizes.push_back(axes[i].size);
    strides.push_back(axes[i].strides[operand]);
  }
  return {sizes, strides};
}

TileLoop::TileLoop(absl::Span<const Operand> inputs, const Operand& out) {
  std::vector<Ints> strides;
  for (const Operand& input : inputs) strides.push_back(BroadcastStrides(input, out.rank()));
  strides.push_back(out.strides);
  std::vector<SharedAxis> axes = MergeAxes(out.shape, strides);
  ChooseRowAxis(axes);

  for (size_t operand = 0; operand < strides.size(); ++operand) {
    layouts_.push_back({ByteSize(operand < inputs.size() ? inputs[operand].dtype : out.dtype),
                        axes[1].strides[operand], axes[0].strides[operand],
                        OffsetsOver(absl::MakeConstSpan(axes).subspan(2), operand)});
  }
  columns_ = axes[0].size;
  rows_ = axes[1].size;
  // Tiles are 16 rows high where they can be, which is a cache line of a transposed f32 input.
  // Without one, they keep whole rows together, so that memory is read in order.
  const bool is_transposed = std::ranges::any_of(
      layouts_, [](const Layout& layout) { return std::abs(layout.column_stride) > 1; });
  const int64_t height = is_transposed ? std::min<int64_t>(rows_, 16) : 1;
  tile_columns_ = std::min(columns_, RoundUp(kTaskElements / height, 64));
  tile_rows_ = std::min(rows_, RoundUp(DivideUp(kTaskElements, tile_columns_), height));
}

void TileLoop::Run(ThreadPool& pool, Operands operands, Body body) const {
  const int64_t across = DivideUp(columns_, tile_columns_);
  const int64_t down = DivideUp(rows_, tile_rows_);
  const int64_t count = layouts_[0].planes.count() * down * across;
  ForRanges(pool, count, tile_rows_ * tile_columns_, [&](int64_t begin, int64_t end, int) {
    std::array<Tile, kMaxOperands> inputs;
    for (int64_t tile = begin; tile < end; ++tile) {
      const int64_t plane = tile / across / down;
      const int64_t row = tile / across % down * tile_rows_;
      const int64_t column = tile % across * tile_columns_;
      MutableTile place;
      for (size_t i = 0; i < layouts_.size(); ++i) {
        const Layout& layout = layouts_[i];
        std::byte* start = operands[i] + layout.planes.Offset(plane) * layout.element_bytes;
        place = MutableTile{start, layout.row_stride, layout.column_stride}.At(
            row, column, layout.element_bytes);
        inputs[i] = {place.data, place.row_stride, place.column_stride};
      }
      body(std::min(tile_rows_, rows_ - row), std::min(tile_columns_, columns_ - column),
           inputs.data(), place);
    }
  });
}

}  // namespace thimble
