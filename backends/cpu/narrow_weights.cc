#include "backends/cpu/narrow_weights.h"

#include <algorithm>

#include "backends/cpu/packing.h"

namespace thimble {
namespace {

// With the frame of the product, this is no more stack than a map takes.
constexpr int64_t kWidenedFloats = 16 * 1024;
constexpr int64_t kWidenedDepth = 512;
// A few rows use each weight once, so their piece must stay in L1.
constexpr int64_t kFewRowsFloats = 4 * 1024;
constexpr int64_t kFewRowsDepth = 64;

NarrowPanels ColumnsOf(NarrowPanels weights, int64_t column, int64_t columns) {
  weights.codes += column / kPanelWidth * weights.panel_bytes;
  weights.scales = static_cast<const std::byte*>(weights.scales) + column * sizeof(float);
  weights.zeros = static_cast<const std::byte*>(weights.zeros) + ByteSize(weights.type, column);
  weights.columns = columns;
  return weights;
}

}  // namespace

std::optional<NarrowWeights> NarrowWeights::Of(const KernelCall& call, int64_t depth,
                                               int64_t columns) {
  if (!HasNarrowWeights(call.attributes)) return std::nullopt;
  const DType type = call.inputs[1].dtype;
  const Ints& scales = call.inputs[2].shape;
  NarrowWeights weights;
  weights.whole_ = {
      .type = type,
      .panel_bytes = PanelBytes(type, depth, LiesInPairs(call.inputs[0].dtype, type)),
      .columns = columns,
      .block = scales[0] == 1 ? std::max<int64_t>(depth, 1) : call.attributes.GetInt("block"),
      .block_stride = scales[1]};
  return weights;
}

NarrowPanels NarrowWeights::Panels(Operands operands, int64_t matrix, int64_t column,
                                   int64_t columns) const {
  NarrowPanels weights = whole_;
  weights.codes = operands[1] + matrix * DivideUp(whole_.columns, kPanelWidth) * whole_.panel_bytes;
  weights.scales = operands[2] + ByteSize(DType::kF32, matrix * whole_.columns);
  weights.zeros = operands[3] + ByteSize(whole_.type, matrix * whole_.columns);
  return ColumnsOf(weights, column, columns);
}

void NarrowGemm(const KernelTable& kernels, const GemmBlock& block, const NarrowPanels& weights,
                int64_t first) {
  alignas(64) float widened[kWidenedFloats];
  const int64_t run_count = std::ssize(block.run_offsets);
  const int64_t depth = run_count * block.run_length;
  GemmBlock piece = block;
  piece.panels = widened;
  piece.panel_stride = 0;
  if (depth == 0) return kernels.gemm(piece);

  // A piece takes several whole runs, or part of one.
  const bool has_few_rows = std::ssize(block.rows) <= kernels.gemm_rows;
  const int64_t limit = has_few_rows ? kFewRowsDepth : kWidenedDepth;
  const int64_t length = EvenBlock(block.run_length, limit);
  const int64_t runs = length == block.run_length ? EvenBlock(run_count, limit / length) : 1;
  const int64_t room = (has_few_rows ? kFewRowsFloats : kWidenedFloats) / (runs * length);
  const int64_t width = room / (2 * kPanelWidth) * (2 * kPanelWidth);
  for (int64_t column = 0; column < block.columns; column += width) {
    piece.columns = std::min(width, block.columns - column);
    piece.out = block.out + column;
    const NarrowPanels panels = ColumnsOf(weights, column, piece.columns);
    // Narrow panels are so short that what the product fetches for f32 ones covers the next.
    piece.next_panels = reinterpret_cast<const float*>(
        panels.codes + DivideUp(piece.columns, kPanelWidth) * panels.panel_bytes);
    for (int64_t done = 0; done < depth;) {
      const int64_t run = done / block.run_length;
      const int64_t begin = done % block.run_length;
      const int64_t offset = block.run_offsets[run] + begin;
      piece.run_offsets = runs == 1
                              ? std::span(&offset, 1)
                              : block.run_offsets.subspan(run, std::min(runs, run_count - run));
      piece.run_length = std::min(length, block.run_length - begin);
      piece.accumulate = block.accumulate || done > 0;
      const int64_t count = std::ssize(piece.run_offsets) * piece.run_length;
      kernels.widen_panels(panels, first + done, count, widened);
      done += count;
      piece.finish = done == depth ? block.finish : Finish{};
      if (piece.finish.bias != nullptr) piece.finish.bias += column;
      if (piece.finish.residual != nullptr) piece.finish.residual += column;
      kernels.gemm(piece);
    }
  }
}

}  // namespace thimble
