// What ops mean where the standard's own cases, which tools/conformance runs, do not say: older
// opsets, and corners.
#include <cmath>
#include <limits>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "ir/eval/evaluator.h"
#include "ir/onnx/test_models.h"

namespace thimble {
namespace {

// A model of one input `x`, whose `body` computes `y`.
testing::AssertionResult Maps(int opset, std::string_view initializers, std::string_view body,
                              const Tensor& x, const Tensor& y) {
  const std::string text = absl::StrCat(
      "(float", ToString(x.shape()), " x) => (float[] y) ",
      initializers.empty() ? "" : absl::StrCat("<", initializers, ">"), "{", body, "}");
  return Gives(ImportText(opset, text), {x}, {y});
}

TEST(OnnxOldOpsets, BroadcastFromAnAxis) {
  const std::string_view w = "float[2] w = {10, 20}";
  EXPECT_TRUE(Maps(6, w, "y = Add<broadcast = 1, axis = 0>(x, w)", Counting({2, 2}),
                   F32({2, 2}, {10, 11, 22, 23})));
  EXPECT_TRUE(
      Maps(6, w, "y = Add<broadcast = 1>(x, w)", Counting({2, 2}), F32({2, 2}, {10, 21, 12, 23})));
}

TEST(OnnxOldOpsets, PReluHasASlopeForEachChannelBeforeOpset7) {
  const Tensor x = F32({1, 2, 2}, {-1, -1, -1, -1});
  const std::string_view w = "float[2] w = {2, 3}";
  EXPECT_TRUE(Maps(6, w, "y = PRelu(x, w)", x, F32({1, 2, 2}, {-2, -2, -3, -3})));
  EXPECT_TRUE(Maps(7, w, "y = PRelu(x, w)", x, F32({1, 2, 2}, {-2, -3, -2, -3})));
}

TEST(OnnxOldOpsets, SoftmaxSpansTheTrailingAxesBeforeOpset13) {
  const Tensor x = F32({1, 2, 2}, {0, 0, 0, std::log(5.0F)});
  EXPECT_TRUE(Maps(11, "", "y = Softmax(x)", x, F32({1, 2, 2}, {0.125, 0.125, 0.125, 0.625})));
  EXPECT_TRUE(Maps(13, "", "y = Softmax(x)", x, F32({1, 2, 2}, {0.5, 0.5, 1 / 6.0F, 5 / 6.0F})));
  EXPECT_TRUE(Maps(11, "", "y = Hardmax(x)", x, F32({1, 2, 2}, {0, 0, 0, 1})));
}

TEST(OnnxOldOpsets, TakeAttributesThatBecameInputs) {
  const Tensor x = Counting({1, 4});
  EXPECT_TRUE(Maps(6, "", "y = Clip<min = 1.0, max = 2.0>(x)", x, F32({1, 4}, {1, 1, 2, 2})));
  EXPECT_TRUE(
      Maps(9, "", "y = Slice<starts = [1], ends = [-1], axes = [1]>(x)", x, F32({1, 2}, {1, 2})));
  EXPECT_TRUE(
      Maps(10, "", "y = Pad<pads = [0, 1, 0, -2], value = 9.0>(x)", x, F32({1, 3}, {9, 0, 1})));
  EXPECT_TRUE(Maps(11, "", "a, y = Split<axis = 1, split = [3, 1]>(x)", x, F32({1, 1}, {3})));
  EXPECT_TRUE(Maps(11, "", "y = Squeeze<axes = [0]>(x)", x, Counting({4})));
  EXPECT_TRUE(Maps(11, "", "y = Unsqueeze<axes = [-1, 0]>(x)", x, Counting({1, 1, 4, 1})));
  EXPECT_TRUE(Maps(11, "", "y = ReduceSum<axes = [1], keepdims = 0>(x)", x, F32({1}, {6})));
  EXPECT_TRUE(Maps(9, "", "y, i = TopK<k = 2>(x)", x, F32({1, 2}, {3, 2})));
}

TEST(OnnxOldOpsets, ResizeIsAsymmetricBeforeOpset11) {
  const Tensor x = Counting({2});
  const std::string_view scales = "float[1] s = {2}";
  const Tensor asymmetric = F32({4}, {0, 0.5, 1, 1});
  EXPECT_TRUE(Maps(7, "", R"(y = Upsample<mode = "linear", scales = [2.0]>(x))", x, asymmetric));
  EXPECT_TRUE(Maps(10, scales, R"(y = Resize<mode = "linear">(x, s))", x, asymmetric));
  EXPECT_TRUE(Maps(9, scales, "y = Upsample(x, s)", x, F32({4}, {0, 0, 1, 1})));
}

TEST(OnnxOldOpsets, ResizeAlignsTheCornersOfTheRoundedResultBeforeOpset19) {
  const std::string_view body =
      R"(y = Resize<mode = "linear", coordinate_transformation_mode = "align_corners">(x, , s))";
  EXPECT_TRUE(Maps(18, "float[1] s = {0.5}", body, Counting({7}), F32({3}, {0, 3, 6})));
  EXPECT_TRUE(Maps(19, "float[1] s = {0.5}", body, Counting({7}), F32({3}, {0, 2.4F, 4.8F})));
}

TEST(OnnxOldOpsets, NormalisationParametersChangeTheirExtent) {
  EXPECT_TRUE(Maps(7, "float[1, 2] s = {2, 3}, float[1, 2] b = {0, 1}, float[1, 2] v = {4, 9}",
                   "y = BatchNormalization<spatial = 0, epsilon = 0.0>(x, s, b, b, v)",
                   F32({1, 1, 2}, {5, 7}), F32({1, 1, 2}, {5, 7})));
  const Tensor x = F32({1, 2, 1}, {1, 3});
  const std::string_view norm = "y = GroupNormalization<num_groups = 1, epsilon = 0.0>(x, s, s)";
  EXPECT_TRUE(Maps(18, "float[1] s = {2}", norm, x, F32({1, 2, 1}, {0, 4})));
  EXPECT_TRUE(Maps(21, "float[2] s = {2, 5}", norm, x, F32({1, 2, 1}, {0, 10})));
}

TEST(OnnxOldOpsets, OneHotCountsFromTheEndFromOpset11) {
  const std::string_view parameters = "int64 depth = {2}, float[2] values = {0, 1}";
  const std::string_view body = "y = OneHot(x, depth, values)";
  EXPECT_TRUE(Maps(9, parameters, body, F32({1}, {-1}), F32({1, 2}, {0, 0})));
  EXPECT_TRUE(Maps(11, parameters, body, F32({1}, {-1}), F32({1, 2}, {0, 1})));
}

TEST(OnnxOps, ExponentialsDoNotOverflow) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  EXPECT_TRUE(Maps(17, "", "y = Softplus(x)", F32({2}, {1000, -1000}), F32({2}, {1000, 0})));
  EXPECT_TRUE(Maps(17, "", "y = LogSoftmax(x)", F32({2}, {1000, 0}), F32({2}, {0, -1000})));
  EXPECT_TRUE(Maps(17, "", "y = ReduceLogSumExp<axes = [1]>(x)",
                   F32({2, 2}, {1000, 0, -kInfinity, -kInfinity}),
                   F32({2, 1}, {1000, -kInfinity})));
}

TEST(OnnxOps, EinsumBroadcastsTakesDiagonalsAndChains) {
  const Tensor x = F32({2, 2}, {1, 2, 3, 4});
  EXPECT_TRUE(Maps(17, "", R"(y = Einsum<equation = "ii">(x))", x, F32({}, {5})));
  EXPECT_TRUE(Maps(17, "", R"(y = Einsum<equation = "ba">(x))", x, F32({2, 2}, {1, 3, 2, 4})));
  EXPECT_TRUE(Maps(17, "", R"(y = Einsum<equation = "ij,jk,kl->li">(x, x, x))", x,
                   F32({2, 2}, {37, 81, 54, 118})));
  EXPECT_TRUE(Maps(17, "float[1, 2] w = {10, 1}",
                   R"(y = Einsum<equation = "...i,...i->...">(x, w))", x, F32({2}, {12, 34})));
  for (const std::string_view equation : {"i", "ij->k", "ij->ii", "i1", "ij,ij", "......"}) {
    EXPECT_TRUE(Says(ImportText(17, absl::StrCat("(float[2, 2] x) => (float[] y) { [sum] y = ",
                                                 "Einsum<equation = \"", equation, "\">(x) }"))
                         .status(),
                     {"'sum'"}));
  }
}

TEST(OnnxOps, AveragePoolNeverCountsWhatCeilModeAdds) {
  EXPECT_TRUE(Maps(17, "", R"(y = AveragePool<kernel_shape = [3], strides = [2], pads = [1, 1],
                                              ceil_mode = 1, count_include_pad = 1>(x))",
                   F32({1, 1, 4}, {3, 6, 9, 12}), F32({1, 1, 3}, {3, 9, 6})));
}

TEST(OnnxOps, ARecurrentLayerRunsBothWaysOverEachRowsOwnLength) {
  // h = relu(x + 2 h), over the rows (1, 2, 3) and (10, 20).
  EXPECT_TRUE(
      Maps(17, "float[2, 1, 1] w = {1, 1}, float[2, 1, 1] r = {2, 2}, int32[2] lengths = {3, 2}",
           R"(y = RNN<hidden_size = 1, direction = "bidirectional", activations = ["Relu", "Relu"]>(
             x, w, r, , lengths))",
           F32({3, 2, 1}, {1, 10, 2, 20, 3, 30}),
           F32({3, 2, 2, 1}, {1, 10, 17, 50, 4, 40, 8, 20, 11, 0, 3, 0})));
}

TEST(OnnxCorners, NearestResizeLandsOnWholePositionsDespiteARoundedScale) {
  EXPECT_TRUE(Maps(
      13, "float[1] s = {0.33333334}",
      R"(y = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(x, , s))",
      Counting({13}), F32({4}, {0, 3, 6, 9})));
}

TEST(OnnxCorners, AQueryThatSeesNoKeyGivesZeros) {
  EXPECT_TRUE(Maps(23, "bool[2, 2] m = {0, 0, 0, 1}", "y = Attention(x, x, x, m)",
                   F32({1, 1, 2, 1}, {3, 5}), F32({1, 1, 2, 1}, {0, 5})));
}

TEST(OnnxCorners, HalfFloatsDoNotOverflowInsideAnOp) {
  const Tensor x = F32({1, 1, 2}, {30000, 40000});
  const auto in_half = [](std::string_view op) {
    return absl::StrCat("h = Cast<to = 10>(x) r = ", op, "(h) y = Cast<to = 1>(r)");
  };
  EXPECT_TRUE(Maps(13, "", in_half("ReduceL2"), x, F32({1, 1, 1}, {49984})));
  EXPECT_TRUE(Maps(13, "", in_half("AveragePool<kernel_shape = [2]>"), x, F32({1, 1, 1}, {35008})));
}

TEST(OnnxCorners, AWindowLargerThanTheImageIsRefused) {
  EXPECT_TRUE(
      Says(ImportText(13, "(float[1, 1, 2] x) => (float[] y) {y = MaxPool<kernel_shape = [3]>(x)}")
               .status(),
           {"a window of 3 does not fit a padded size of 2"}));
}

TEST(OnnxCorners, ASizeThatCanOnlyBeOneBroadcasts) {
  EXPECT_TRUE(Gives(
      ImportText(
          13,
          R"((float[n] x) => (float[] y) <int64[1] a = {0}, int64[1] b = {2}, float[3] w = {1, 2, 3}>
                                      {s = Slice(x, a, b) y = Add(s, w)})"),
      {F32({1}, {10})}, {F32({3}, {11, 12, 13})}));
}

TEST(OnnxCorners, QuestionMarksAreSeparateSizes) {
  EXPECT_TRUE(Gives(ImportText(13, R"((float["?", "?"] x) => (float[] y) {y = Identity(x)})"),
                    {Counting({2, 3})}, {Counting({2, 3})}));
}

TEST(OnnxCorners, ASequenceLengthPastTheStepsIsRefused) {
  const absl::StatusOr<Graph> graph =
      ImportText(14, R"((float[2, 1, 1] x, int32[1] n) => (float[] y) <float[1, 1, 1] w = {1}>
                                                        {y = RNN<hidden_size = 1>(x, w, w, , n)})");
  ASSERT_TRUE(graph.ok()) << graph.status();
  for (const int32_t length : {-1, 3}) {
    const std::vector<Tensor> inputs = {Counting({2, 1, 1}), Tensor::Of<int32_t>({1}, {length})};
    EXPECT_TRUE(Says(Evaluate(*graph, inputs).status(), {"RNN", "out of range"}));
  }
}

}  // namespace
}  // namespace thimble
