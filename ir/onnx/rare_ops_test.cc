// The ops of which the standard has few cases or none. tools/models/check_ops.py also compares them
// with ONNX Runtime.
#include <cmath>
#include <complex>
#include <numbers>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "ir/eval/evaluator.h"
#include "ir/onnx/test_models.h"
#include "ir/testing/tensors.h"

namespace thimble {
namespace {

std::vector<Tensor> OutputsOf(std::string_view text, const std::vector<Tensor>& inputs = {}) {
  return Evaluate(ImportText(26, text).value(), inputs).value();
}

// Whether the model's first two outputs agree on random inputs.
testing::AssertionResult BothSpellingsAgree(std::string_view text) {
  const absl::StatusOr<Graph> graph = ImportText(23, text);
  if (!graph.ok()) return testing::AssertionFailure() << graph.status();
  const std::vector<Tensor> outputs = Evaluate(*graph, RandomInputs(*graph, 1)).value();
  return AllClose(outputs[0], outputs[1], 1e-5);
}

TEST(OnnxSignal, TheFftAgreesWithThePlainSumAtEveryKindOfLength) {
  for (const int64_t n : {1, 2, 17, 34, 60, 289, 512}) {
    const Tensor x = RandomTensor(DType::kF32, {1, n, 2}, n);
    std::vector<float> expected;
    for (int64_t k = 0; k < n; ++k) {
      std::complex<double> sum;
      for (int64_t j = 0; j < n; ++j) {
        sum += std::complex(x.GetAsDouble(2 * j), x.GetAsDouble(2 * j + 1)) *
               std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(j * k) /
                                   static_cast<double>(n));
      }
      expected.insert(expected.end(),
                      {static_cast<float>(sum.real()), static_cast<float>(sum.imag())});
    }
    const std::string text = absl::StrCat("(float[b, ", n, ", 2] x) => (float[] y) { y = DFT(x) }");
    EXPECT_TRUE(Gives(ImportText(20, text), {x}, {F32({1, n, 2}, expected)})) << n;
  }
  EXPECT_TRUE(Says(ImportText(20, "(float[1, 2053, 1] x) => (float[] y) { y = DFT(x) }").status(),
                   {"prime factor"}));
}

TEST(OnnxSignal, HalfASpectrumOfAnOddLengthLeadsBack) {
  EXPECT_TRUE(BothSpellingsAgree(R"((float[2, 7, 1] x) => (float[] y, float[] x) <int64 n = {7}> {
      s = DFT<onesided = 1>(x)
      y = DFT<onesided = 1, inverse = 1>(s, n) })"));
}

TEST(OnnxRareOps, DetSwapsRowsAndSurvivesASingularMatrix) {
  EXPECT_TRUE(Gives(ImportText(22, "(float[n, 3, 3] x) => (float[] y) { y = Det(x) }"),
                    {F32({2, 3, 3}, {0, 2, 0, 0, 0, 3, 5, 0, 0, 0, 1, 2, 0, 3, 4, 0, 5, 6})},
                    {F32({2}, {30, 0})}));
}

TEST(OnnxRareOps, BitCastKeepsEveryHalfFloatThatIsANumber) {
  for (const auto& [type, number] : {std::pair(DType::kF16, 10), {DType::kBF16, 16}}) {
    std::vector<uint16_t> codes;
    for (int code = 0; code < 1 << 16; ++code) {
      if ((code & 0x7fff) <= (type == DType::kF16 ? 0x7c00 : 0x7f80)) codes.push_back(code);
    }
    Tensor bits = Tensor::Of<uint16_t>({std::ssize(codes)}, codes);
    const std::vector<Tensor> outputs = OutputsOf(
        absl::StrCat("(uint16[n] x) => (float[] h, float[] y) { h = BitCast<to = ", number,
                     ">(x) y = BitCast<to = 4>(h) }"),
        {bits});
    EXPECT_EQ(outputs[0], Tensor::Borrow(type, bits.shape(), bits.data()));
    EXPECT_EQ(outputs[1], bits);
  }
}

TEST(OnnxRareOps, RoiAlignShiftsByHalfAPixelFromOpset16) {
  const std::string_view text = R"((float[1, 1, 1, 4] x) => (float[] y)
      <float[1, 4] r = {1, 0, 3, 1}, int64[1] i = {0}> { y = RoiAlign<sampling_ratio = 1>(x, r, i) })";
  EXPECT_TRUE(Gives(ImportText(10, text), {Counting({1, 1, 1, 4})}, {F32({1, 1, 1, 1}, {2})}));
  EXPECT_TRUE(Gives(ImportText(16, text), {Counting({1, 1, 1, 4})}, {F32({1, 1, 1, 1}, {1.5})}));
}

TEST(OnnxRareOps, ACappedQueryThatSeesNoKeyGivesZeros) {
  EXPECT_TRUE(Gives(ImportText(23, R"((float[1, 1, 2, 1] x) => (float[] y)
                        <bool[2, 2] m = {0, 0, 0, 1}> { y = Attention<softcap = 2.0>(x, x, x, m) })"),
                    {F32({1, 1, 2, 1}, {3, 5})}, {F32({1, 1, 2, 1}, {0, 5})}));
}

TEST(OnnxRareOps, ATreeThatLeadsInACircleIsRefused) {
  EXPECT_TRUE(Says(ImportText(21, R"((float[1, 1] x) => (float[] y) {
      y = ai.onnx.ml.TreeEnsemble<n_targets = 1, tree_roots = [0], nodes_featureids = [0, 0],
          nodes_modes = uint8[2] {0, 0}, nodes_splits = float[2] {1, 0}, nodes_truenodeids = [1, 0],
          nodes_trueleafs = [0, 0], nodes_falsenodeids = [0, 0], nodes_falseleafs = [1, 1],
          leaf_targetids = [0], leaf_weights = float[1] {1}>(x) })")
                       .status(),
                   {"cycle"}));
}

double MeanOfProducts(const Tensor& a, const Tensor& b, double center, int64_t shift = 0) {
  double sum = 0;
  for (int64_t i = 0; i < a.size(); ++i) {
    sum += (a.GetAsDouble(i) - center) * (b.GetAsDouble((i + shift) % b.size()) - center);
  }
  return sum / static_cast<double>(a.size());
}

// Each tolerance is about five standard errors.
TEST(OnnxRandom, DrawsHaveTheirMomentsAndAreUnrelated) {
  const std::vector<Tensor> y = OutputsOf(R"(() => (float[] a, float[] b, double[] u) {
      a = RandomNormal<shape = [100, 100], mean = 3.0, scale = 2.0>()
      b = RandomNormalLike<mean = 3.0, scale = 2.0>(a)
      u = RandomUniformLike<low = -1.0, high = 5.0, dtype = 11>(a) })");
  EXPECT_NEAR(MeanOfProducts(y[0], y[0], 3), 4, 0.3);
  EXPECT_NEAR(MeanOfProducts(y[0], y[0], 0), 13, 0.7);
  EXPECT_NEAR(MeanOfProducts(y[0], y[1], 3), 0, 0.2);
  for (const int64_t shift : {1, 100}) EXPECT_NEAR(MeanOfProducts(y[0], y[0], 3, shift), 0, 0.2);
  EXPECT_NEAR(MeanOfProducts(y[2], y[2], 2), 3, 0.15);
  EXPECT_GE(std::ranges::min(y[2].values<double>()), -1);
  EXPECT_LT(std::ranges::max(y[2].values<double>()), 5);
}

TEST(OnnxRandom, EachTripOfALoopDrawsAnew) {
  const Tensor y = OutputsOf(R"((int64 n) => (float[] y) {
      y = Loop<body = b(int64 i, bool go) => (bool go, float[] r) { r = RandomUniform<shape = [1]>() }>(n) })",
                             {I64({}, {3000})})[0];
  EXPECT_NEAR(MeanOfProducts(y, y, 0.5), 1.0 / 12, 0.007);
  EXPECT_NEAR(MeanOfProducts(y, y, 0.5, 1), 0, 0.008);
}

TEST(OnnxRandom, MultinomialFollowsTheSoftmaxOfItsScores) {
  const Tensor y =
      OutputsOf("(float[1, 4] x) => (int32[] y) { y = Multinomial<sample_size = 4000>(x) }",
                {F32({1, 4}, {0, -1000, std::log(3.0F), -1000})})[0];
  const auto zeros = std::ranges::count(y.values<int32_t>(), 0);
  EXPECT_NEAR(zeros, 1000, 140);
  EXPECT_EQ(std::ranges::count(y.values<int32_t>(), 2), 4000 - zeros);
}

TEST(OnnxFused, AttentionIsTheStandardsAfterAProjection) {
  EXPECT_TRUE(BothSpellingsAgree(
      R"((float[2, 3, 4] x, float[4, 12] w, float[12] b) => (float[] y, float[] z)
      <int32[2] ends = {3, 2}, bool[2, 1, 1, 3] m = {1, 1, 1, 1, 1, 0}> {
      y = com.microsoft.Attention<num_heads = 2, unidirectional = 1>(x, w, b, ends)
      p = MatMul(x, w)
      a = Add(p, b)
      q, k, v = Split<axis = 2, num_outputs = 3>(a)
      z = Attention<q_num_heads = 2, kv_num_heads = 2, is_causal = 1>(q, k, v, m) })"));
  EXPECT_TRUE(BothSpellingsAgree(
      R"((float[2, 3, 4] q, float[2, 5, 4] k, float[2, 2, 1, 2] p) => (float[] y, float[] z) {
      y = com.microsoft.MultiHeadAttention<num_heads = 2>(q, k, k, , , , p, p)
      z = Attention<q_num_heads = 2, kv_num_heads = 2>(q, k, k, , p, p) })"));
}

TEST(OnnxFused, GroupedAttentionRotatesFromTheEndOfItsCache) {
  EXPECT_TRUE(BothSpellingsAgree(R"((float[1, 2, 8] q, float[1, 2, 4] k, float[1, 1, 3, 4] p,
      float[5, 2] c, float[5, 2] s) => (float[] y, float[] z)
      <int32[1] last = {4}, int32 total = {5}, int64[1, 2] at = {3, 4}, int64[1] first = {3}> {
      y = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1, do_rotary = 1>(
          q, k, k, p, p, last, total, c, s)
      rq = RotaryEmbedding<num_heads = 2>(q, c, s, at)
      rk = com.microsoft.RotaryEmbedding(k, first, c, s)
      z = Attention<q_num_heads = 2, kv_num_heads = 1, is_causal = 1>(rq, rk, k, , p, p) })"));
}

TEST(OnnxFused, NormsAndProductsAreTheirParts) {
  EXPECT_TRUE(BothSpellingsAgree(
      R"((float[3, 4] e, float[4] g, float[4] b, float[4, 4] w) => (float[] y, float[] z)
      <int32[1, 3] ids = {2, 0, 2}> {
      n = com.microsoft.EmbedLayerNormalization(ids, , e, e, , g, b)
      p = com.microsoft.FusedMatMul<transB = 1>(n, w)
      a = com.microsoft.BiasGelu(p, b)
      y = com.microsoft.SkipSimplifiedLayerNormalization<epsilon = 1e-5>(a, n, g)
      words = Gather(e, ids)
      sum = Add(words, e)
      m = LayerNormalization<epsilon = 1e-12>(sum, g, b)
      q = Einsum<equation = "bsi,oi->bso">(m, w)
      biased = Add(q, b)
      active = Gelu(biased)
      skipped = Add(active, m)
      z = RMSNormalization(skipped, g) })"));
}

}  // namespace
}  // namespace thimble
