// Corners of the narrow types and the quantised ops that the standard's own cases leave out.
#include <limits>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "ir/eval/evaluator.h"
#include "ir/onnx/test_models.h"
#include "ir/text/text.h"

namespace thimble {
namespace {

testing::AssertionResult RoundTrips(std::string_view attributes, const std::vector<float>& x,
                                    const std::vector<float>& y) {
  const Ints shape = {std::ssize(x)};
  return Gives(ImportText(24, absl::StrCat("(float[n] x) => (float[n] y) { narrow = Cast<",
                                           attributes, ">(x) y = Cast<to = 1>(narrow) }")),
               {F32(shape, x)}, {F32(shape, y)});
}

TEST(OnnxCast, RoundsToAPowerOfTwoAsTheModeSays) {
  const std::vector<float> x = {4, 4.5, 5.9, 6, 7.9};
  EXPECT_TRUE(RoundTrips("to = 24", x, {4, 8, 8, 8, 8}));
  EXPECT_TRUE(RoundTrips(R"(to = 24, round_mode = "down")", x, {4, 4, 4, 4, 4}));
  EXPECT_TRUE(RoundTrips(R"(to = 24, round_mode = "nearest")", x, {4, 4, 4, 8, 8}));
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  EXPECT_TRUE(RoundTrips("to = 24", {0, 3e38, kNan}, {0x1p-127, 0x1p127, kNan}));
  EXPECT_TRUE(RoundTrips("to = 24, saturate = 0", {0, 3e38, 1}, {kNan, kNan, 1}));
}

TEST(OnnxCast, CompactConstantsSurviveTheTextForm) {
  Graph graph;
  for (int i = static_cast<int>(DType::kBool) + 1; i < kDTypeCount; ++i) {
    Tensor codes = Tensor::Zeros(static_cast<DType>(i), {256}).value();
    for (int code = 0; code < 256; ++code) codes.values<uint8_t>()[code] = code;
    const auto value = graph.AddNode({Op::kConstant, {}, {{"value", Constant::Literal(codes)}}});
    graph.outputs.push_back({absl::StrCat(i), value.value()});
  }
  const absl::StatusOr<Graph> parsed = ParseGraph(PrintGraph(graph));
  ASSERT_EQ(parsed.status(), absl::OkStatus());
  EXPECT_TRUE(Evaluate(*parsed, {}).value() == Evaluate(graph, {}).value());
  EXPECT_TRUE(Says(ParseGraph("%y = neg(i4[] 8)").status(), {"a value that i4 can hold"}));
  EXPECT_TRUE(Says(ParseGraph("%y = neg(i4[] 7)").status(), {"neg does not take (i4)"}));
}

TEST(OnnxQuantized, TheLastBlockMayBeShort) {
  const absl::StatusOr<Graph> graph = ImportText(21, R"(
      (float[1, 5] x) => (float[1, 5] y) <float[1, 3] s = {1, 2, 4}> {
        q = QuantizeLinear<block_size = 2, output_dtype = 22>(x, s)
        y = DequantizeLinear<block_size = 2>(q, s)
      })");
  EXPECT_TRUE(Gives(graph, {F32({1, 5}, {2.5, 9, 3, -20, 10})}, {F32({1, 5}, {2, 7, 4, -16, 8})}));
}

TEST(OnnxQuantized, AnInputOfZerosGetsAUsableScale) {
  const absl::StatusOr<Graph> graph = ImportText(11, R"((float[2] x) => (float s, float[2] y) {
      q, s, z = DynamicQuantizeLinear(x)
      y = DequantizeLinear(q, s, z) })");
  EXPECT_TRUE(Gives(graph, {F32({2}, {0, 0})}, {F32({}, {1}), F32({2}, {0, 0})}));
}

// One column of two blocks of 4 codes, 0 to 7, of which 7 are in use.
absl::StatusOr<Graph> NBits(std::string_view inputs, int bits = 4) {
  return ImportText(21, absl::StrCat(R"((float[n, 7] x) => (float[n, 1] y)
      <uint8[1, 2, 2] w = {16, 50, 84, 118}, float[2] s = {1, 10}, uint8[1] packed = {33},
       float[2] real = {0.5, 4}, float[1] bias = {100}> {
        y = com.microsoft.MatMulNBits<K = 7, N = 1, block_size = 4, bits = )",
                                     bits, ">(x, w, s", inputs, ") }"));
}

TEST(OnnxQuantized, MatMulNBitsTakesEachKindOfZeroPoint) {
  const Tensor x = F32({2, 7}, {0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1});
  EXPECT_TRUE(Gives(NBits(""), {x}, {F32({2, 1}, {-7, -20})}));
  EXPECT_TRUE(Gives(NBits(", packed"), {x}, {F32({2, 1}, {0, 40})}));
  EXPECT_TRUE(Gives(NBits(", real, , bias"), {x}, {F32({2, 1}, {100.5, 120})}));
  EXPECT_TRUE(Says(NBits("", 3).status(), {"3 bits"}));
  EXPECT_FALSE(NBits("", 8).ok());
}

}  // namespace
}  // namespace thimble
