// The arrangements of weights that the kernels read. They are the same on every instruction set.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/tile_loop.h"
#include "backends/device.h"

namespace thimble {

// [batch..., K, N] as one packed matrix for each batch.
inline constexpr std::string_view kMatrixPacking = "panels";
// Filters [M, C / groups, window...] as one packed matrix [window... * C / groups, M / groups] for
// each group. The parameter is the number of groups.
inline constexpr std::string_view kFilterPacking = "filter_panels";
// The same filters as [window... * M / groups, C / groups] for each group.
inline constexpr std::string_view kAdjointFilterPacking = "adjoint_filter_panels";
// Filters [C, 1, window...] as [window..., C].
inline constexpr std::string_view kDepthwisePacking = "taps";

// Ends the name of one of the first two formats, if its rows lie in pairs.
inline constexpr std::string_view kPairsSuffix = "_in_pairs";

// Whether a product reads narrow weights of type `codes` in pairs of rows.
constexpr bool LiesInPairs(DType input, DType codes) {
  return input == DType::kI16 || IsCompact(codes);
}

inline int64_t PanelBytes(DType type, int64_t depth, bool in_pairs) {
  const int64_t rows = in_pairs ? DivideUp(depth, int64_t{2}) * (IsCompact(type) ? 1 : 2) : depth;
  return ByteSize(type, rows * kPanelWidth);
}

// The floats in a packed matrix.
constexpr int64_t PackedFloats(int64_t depth, int64_t columns) {
  return depth * RoundUp(columns, kPanelWidth);
}

// Where a constant of `shape` can be cut, to be packed a part at a time.
PackingCuts PanelCuts(const Packing& packing, const Ints& shape);

// As Target::LayoutOf.
std::optional<PackedLayout> PanelLayout(const Packing& packing, const Ints& shape);

// Packs the matrix `from`, whose rows are the depth.
void PackPanels(const KernelTable& kernels, int64_t depth, int64_t columns, Tile from, float* to);

// Packs one tensor, in parts that are independent of each other.
class Packer {
 public:
  // Filters must be dense.
  Packer(const KernelTable& kernels, const Packing& packing, const Operand& source);

  int64_t bytes() const;
  // For any type but f32. `packed` is zeroed.
  void PackCodes(const std::byte* source, std::byte* packed) const;
  void Pack(const float* source, float* packed) const { PackParts(0, parts_, source, packed); }
  void Pack(ThreadPool& pool, const float* source, float* packed) const;

 private:
  void PackParts(int64_t begin, int64_t end, const float* source, float* packed) const;

  // The source is `matrices_` of [taps_, depth_, columns_], and a part is one panel of one of them.
  const KernelTable* kernels_;
  DType dtype_;
  bool in_pairs_;
  OffsetMap matrices_;
  int64_t taps_ = 1, depth_, columns_;
  int64_t depth_stride_, column_stride_;
  bool in_panels_;
  int64_t parts_, part_floats_;
};

// A kernel's weights, which were either packed at compile time or are packed at each run.
class WeightSource {
 public:
  WeightSource(const CpuContext& context, const Packing& packing, const Operand& source,
               bool is_packed);

  // A multiple of 64.
  int64_t scratch_bytes() const { return packer_ ? RoundUp(packer_->bytes(), 64) : 0; }
  const float* Get(std::byte* operand, std::byte* scratch) const;

 private:
  ThreadPool* pool_;
  std::optional<Packer> packer_;
};

}  // namespace thimble
