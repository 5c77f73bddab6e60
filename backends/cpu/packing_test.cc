#include <algorithm>
#include <vector>

#include "backends/cpu/cpu_target.h"
#include "backends/cpu/packing.h"
#include "gtest/gtest.h"
#include "ir/testing/tensors.h"

namespace thimble {
namespace {

std::vector<float> Packed(const Packing& packing, const Tensor& value) {
  const int64_t count = CpuTarget().PackedSize(packing, DType::kF32, value.shape()) / 4;
  struct alignas(64) Line {
    float values[16];
  };
  std::vector<Line> lines(DivideUp(count, 16));
  CpuTarget().Pack(packing, value, reinterpret_cast<std::byte*>(lines.data()));
  const auto* first = reinterpret_cast<const float*>(lines.data());
  return {first, first + count};
}

// Cuts `value` as finely as the first `depth` cuts allow.
void AppendParts(const PackingCuts& cuts, size_t level, size_t depth, const Tensor& value,
                 std::vector<float>& packed) {
  if (level == depth) {
    std::ranges::copy(Packed(cuts.packing, value), std::back_inserter(packed));
    return;
  }
  const auto [axis, step] = cuts.cuts[level];
  Ints begin(value.rank());
  for (Ints end = value.shape(); begin[axis] < value.shape()[axis]; begin[axis] += step) {
    end[axis] = std::min(begin[axis] + step, value.shape()[axis]);
    AppendParts(cuts, level + 1, depth, *value.Region(begin, end)->ToPlain(), packed);
  }
}

TEST(Packing, ThePackedPartsJoinToThePackedWhole) {
  const std::string matrix(kMatrixPacking);
  const std::string filter(kFilterPacking);
  for (const auto& [packing, shape, count] :
       std::vector<std::tuple<Packing, Ints, size_t>>{{{matrix}, {5, 37}, 2},
                                                      {{matrix}, {2, 3, 4, 17}, 4},
                                                      {{filter, {1}}, {35, 3, 2, 2}, 1},
                                                      {{filter, {2}}, {64, 3, 2}, 1},
                                                      {{filter, {2}}, {48, 3, 2}, 0}}) {
    const Tensor value = RandomTensor(DType::kF32, shape, 1);
    const PackingCuts cuts = CpuTarget().CutsOf(packing, shape);
    ASSERT_EQ(cuts.cuts.size(), count);
    for (size_t depth = 0; depth <= count; ++depth) {
      std::vector<float> packed;
      AppendParts(cuts, 0, depth, value, packed);
      EXPECT_EQ(packed, Packed(packing, value)) << ToString(shape) << " at depth " << depth;
    }
  }
}

}  // namespace
}  // namespace thimble
