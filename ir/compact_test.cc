#include "ir/compact.h"

#include <array>
#include <cmath>
#include <limits>
#include <tuple>

#include "gtest/gtest.h"

namespace thimble {
namespace {

// The largest and the smallest positive values, from ONNX's pages on these types.
constexpr auto kRanges = std::to_array<std::tuple<DType, float, float>>({
    {DType::kF8E4M3FN, 448, 0x1p-9},
    {DType::kF8E4M3FNUZ, 240, 0x1p-10},
    {DType::kF8E5M2, 57344, 0x1p-16},
    {DType::kF8E5M2FNUZ, 57344, 0x1p-17},
    {DType::kF4E2M1, 6, 0.5},
});

TEST(Compact, FloatsSpanTheirStatedRanges) {
  for (const auto& [type, largest, smallest] : kRanges) {
    const CompactFormat format = FormatOf(type);
    EXPECT_EQ(DecodeCompact(format, format.largest), largest);
    EXPECT_EQ(DecodeCompact(format, 1), smallest);
    EXPECT_EQ(DecodeCompact(format, format.sign() | 1), -smallest);
  }
}

TEST(Compact, FloatsRoundToTheNearestCodeAndTiesToTheEvenOne) {
  for (const auto& [type, largest, smallest] : kRanges) {
    const CompactFormat format = FormatOf(type);
    for (uint32_t code = 0; code < format.largest; ++code) {
      const float low = DecodeCompact(format, code);
      const float middle = (low + DecodeCompact(format, code + 1)) / 2;
      EXPECT_EQ(EncodeCompact(format, low), code);
      EXPECT_EQ(EncodeCompact(format, std::nextafter(middle, 0.0f)), code);
      EXPECT_EQ(EncodeCompact(format, middle), code + code % 2);
      EXPECT_EQ(EncodeCompact(format, -std::nextafter(middle, largest)), format.sign() + code + 1);
    }
  }
}

TEST(Compact, EachFormatOverflowsInItsOwnWay) {
  const auto rounded = [](DType type, float x) {
    return DecodeCompact(FormatOf(type), EncodeCompact(FormatOf(type), x));
  };
  EXPECT_EQ(rounded(DType::kF8E4M3FN, 464), 448);
  EXPECT_TRUE(std::isnan(rounded(DType::kF8E4M3FN, 465)));
  EXPECT_TRUE(std::isnan(rounded(DType::kF8E4M3FNUZ, -248)));
  EXPECT_EQ(rounded(DType::kF8E5M2, -61440), -std::numeric_limits<float>::infinity());
  EXPECT_EQ(rounded(DType::kF4E2M1, 1e30), 6);
  EXPECT_EQ(rounded(DType::kF8E8M0, 7.9), 4);
  EXPECT_EQ(rounded(DType::kI4, -9.5), -8);
  EXPECT_EQ(rounded(DType::kU2, 7), 3);
}

TEST(Compact, CodesThatShareBytesStartInTheLowBits) {
  const std::array stored = {std::byte{0b1110'0100}, std::byte{0b0000'0001}};
  std::array<std::byte, 2> codes = {};
  SpreadCodes(DType::kI4, stored.data(), 1, codes);
  EXPECT_EQ(codes, (std::array{std::byte{14}, std::byte{1}}));
  SpreadCodes(DType::kU2, stored.data(), 3, codes);
  EXPECT_EQ(codes, (std::array{std::byte{3}, std::byte{1}}));
  EXPECT_EQ(StoredSize(DType::kU2, 5), 2);
}

}  // namespace
}  // namespace thimble
