// The ops that training adds, and Winograd's method.
#include <cstring>

#include "backends/cpu/test_cases.h"
#include "backends/cpu/winograd.h"

namespace thimble {
namespace {

testing::AssertionResult GradientsAgree(const Attributes& conv, const Tensor& x, const Tensor& w,
                                        Dice& dice) {
  const Tensor dy = dice.Random(ResultShape(Op::kConv, conv, {x, w}));
  Attributes for_input = conv;
  for_input.Set("sizes", Shape(x.shape().begin() + 1, x.shape().end() - 1));
  Attributes for_filters = conv;
  for_filters.Set("window", Ints(w.shape().begin() + 2, w.shape().end()));
  const testing::AssertionResult result =
      AgreesWithEpilogue(Op::kConvInputGrad, for_input, {dy, w}, dice);
  return result ? KernelAgrees(Op::kConvFilterGrad, for_filters, {x, dy}) : result;
}

testing::AssertionResult GradientsAgree(Dice& dice, int64_t groups, int64_t inputs,
                                        int64_t filters) {
  WindowCase conv = RandomWindow(dice, groups * inputs);
  conv.attributes.Set("groups", groups);
  conv.window.insert(conv.window.begin(), {groups * filters, inputs});
  const Tensor x = dice.Random(conv.input);
  return GradientsAgree(conv.attributes, x, dice.Random(conv.window), dice);
}

Attributes Conv2D(int64_t stride, const Shape& low, const Shape& high, int64_t groups = 1) {
  return {{"strides", Ints{stride, stride}},
          {"dilations", Ints{1, 1}},
          {"low", low},
          {"high", high},
          {"groups", groups},
          {"channels_last", int64_t{1}}};
}

TEST(ConvGrad, DenseAndGroupedAgreeOnRandomWindows) {
  for (int seed = 0; seed < 120; ++seed) {
    Dice dice(seed);
    const int64_t groups = dice.OneOf({1, 1, 2, 3});
    const int64_t inputs = dice.OneOf({1, 3, 4, 19});
    ASSERT_TRUE(GradientsAgree(dice, groups, inputs, dice.OneOf({1, 2, 5, 16, 21}))) << seed;
  }
}

TEST(ConvGrad, DepthwiseAgreesOnRandomWindows) {
  for (int seed = 0; seed < 100; ++seed) {
    Dice dice(seed);
    ASSERT_TRUE(GradientsAgree(dice, dice.OneOf({2, 7, 16, 35, 67, 270}), 1, 1)) << seed;
  }
}

TEST(ConvGrad, AgreesAcrossBlocksAndSplitSums) {
  struct Case {
    Ints x, w;
    int64_t stride, groups;
  };
  Dice dice(1);
  for (const auto& [x, w, stride, groups] :
       {Case{{3, 45, 41, 3}, {5, 3, 7, 7}, 2, 1}, Case{{2, 7, 6, 150}, {70, 150, 3, 3}, 2, 1},
        Case{{2, 25, 23, 9}, {67, 9, 1, 1}, 1, 1}, Case{{1, 3, 300, 5}, {3, 5, 1, 1}, 2, 1},
        Case{{1, 3, 3, 1100}, {3, 1100, 1, 1}, 1, 1},
        Case{{3, 30, 29, 20}, {20, 1, 3, 3}, 1, 20}}) {
    const Tensor input = dice.Random(x);
    ASSERT_TRUE(
        GradientsAgree(Conv2D(stride, {1, 1}, {1, 0}, groups), input, dice.Random(w), dice));
  }
}

TEST(ConvGrad, AnEmptySumIsZero) {
  Dice dice(2);
  for (const int64_t stride : {1, 2}) {
    const Attributes conv = Conv2D(stride, {1, 1}, {1, 1});
    EXPECT_TRUE(GradientsAgree(conv, dice.Random({0, 5, 5, 3}), dice.Random({4, 3, 3, 3}), dice));
    EXPECT_TRUE(GradientsAgree(conv, dice.Random({2, 5, 5, 3}), dice.Random({0, 3, 3, 3}), dice));
    EXPECT_TRUE(GradientsAgree(conv, dice.Random({2, 0, 5, 3}), dice.Random({4, 3, 2, 3}), dice));
  }
}

bool WinogradPaysFor(const Attributes& conv, const Tensor& x, const Tensor& w) {
  const Ints shape = ResultShape(Op::kConv, conv, {x, w});
  const Operand in = {DType::kF32, x.shape(), DenseStrides(x.shape())};
  const Operand out = {DType::kF32, shape, DenseStrides(shape)};
  return WinogradPays({.attributes = conv}, Geometry(conv, in, out, {3, 3}), in, out);
}

TEST(Winograd, AgreesWithRaggedTilesAndBlocksAndAnyPadding) {
  struct Case {
    Ints x;
    int64_t filters;
    Shape low, high;
  };
  Dice dice(3);
  for (const auto& [shape, filters, low, high] :
       {Case{{2, 27, 30, 16}, 16, {1, 1}, {1, 1}}, Case{{1, 14, 190, 16}, 80, {0, 3}, {0, 2}},
        Case{{5, 13, 16, 16}, 48, {2, 0}, {2, 1}}, Case{{3, 7, 8, 80}, 80, {1, 1}, {1, 1}},
        Case{{2, 15, 16, 272}, 16, {1, 1}, {1, 1}}}) {
    const Attributes conv = Conv2D(1, low, high);
    const Tensor x = dice.Random(shape);
    const Tensor w = dice.Random({filters, shape[3], 3, 3});
    ASSERT_TRUE(WinogradPaysFor(conv, x, w)) << x.type().ToString();
    ASSERT_TRUE(AgreesWithEpilogue(Op::kConv, conv, {x, w}, dice));
    ASSERT_TRUE(GradientsAgree(conv, x, w, dice));
  }
}

TEST(Winograd, KeepsAnInfinityOrNanToItsOwnWindows) {
  for (int seed = 0; seed < 12; ++seed) {
    Dice dice(seed);
    const Attributes conv = Conv2D(1, {1, 1}, {1, 1});
    Tensor x = dice.Random(seed % 2 == 0 ? Ints{2, 27, 30, 16} : Ints{3, 7, 8, 80});
    const Tensor w = dice.Random({seed % 2 == 0 ? 16 : 80, x.shape()[3], 3, 3});
    ASSERT_TRUE(WinogradPaysFor(conv, x, w));
    for (const float value : {kNan, kInfinity, -kInfinity})
      x.values<float>()[dice.Between(0, x.size() - 1)] = value;
    ASSERT_TRUE(AgreesWithEpilogue(Op::kConv, conv, {x, w}, dice)) << seed;
  }
}

TEST(Winograd, IsNotChosenWhereFewPixelsShareTheFilters) {
  Dice dice(4);
  EXPECT_FALSE(WinogradPaysFor(Conv2D(1, {1, 1}, {1, 1}), dice.Random({2, 2, 2, 64}),
                               dice.Random({64, 64, 3, 3})));
}

TEST(PoolGrad, AgreesOnRandomWindowsWithTiesAndNan) {
  for (int seed = 0; seed < 120; ++seed) {
    Dice dice(seed);
    WindowCase pool = RandomWindow(dice, dice.OneOf({1, 3, 16, 35, 140}));
    pool.attributes.Set("window", pool.window);
    pool.attributes.Set("kind", seed % 3 > 0 ? "max" : "sum");
    Tensor x = dice.Random(pool.input);
    for (float& value : x.values<float>()) {
      if (value < 0) value = seed % 2 == 0 ? 0 : -kInfinity;
      if (value > 0.8f && seed % 5 == 0) value = kNan;
    }
    const Tensor dy = dice.Random(ResultShape(Op::kPool, pool.attributes, {x}));
    ASSERT_TRUE(KernelAgrees(Op::kPoolGrad, pool.attributes, {x, dy})) << seed;
  }
}

TEST(NormGrad, AgreesOnEveryTail) {
  Dice dice(5);
  for (const int64_t width : {1, 2, 7, 8, 17, 33, 384, 1030}) {
    for (const int64_t center : {0, 1}) {
      ASSERT_TRUE(AgreesWithEpilogue(Op::kNormGrad, {{"epsilon", 1e-2}, {"center", center}},
                                     {dice.Random({2, 5, width}), dice.Random({2, 5, width})},
                                     dice));
    }
  }
}

TEST(AttentionGrad, AgreesOnRandomSizesGroupsAndMasks) {
  for (int seed = 0; seed < 60; ++seed) {
    Dice dice(seed);
    const int64_t batch = dice.Between(1, 2);
    const int64_t queries = dice.OneOf({0, 1, 2, 7, 25, 101});
    const int64_t keys = dice.OneOf({0, 2, 5, 16, 17, 75});
    const int64_t groups = dice.Between(1, 2);
    const int64_t heads = groups * dice.Between(1, 2);
    const int64_t depth = dice.OneOf({1, 5, 32});
    const int64_t width = dice.OneOf({1, 9, 32});
    std::vector<Tensor> inputs = {
        dice.Random({batch, queries, heads, depth}), dice.Random({batch, keys, groups, depth}),
        dice.Random({batch, keys, groups, width}), dice.Random({batch, queries, heads, width})};
    Attributes attributes = {{"scale", seed % 7 == 0 ? -0.5 : 0.3}, {"zero_nans", int64_t{1}}};
    if (seed % 3 > 0) {
      inputs.push_back(dice.Random({dice.OneOf({1, batch}), dice.OneOf({1, heads}),
                                    dice.OneOf({1, queries}), dice.OneOf({1, keys, keys})}));
      for (float& value : inputs.back().values<float>()) value = value < -0.5f ? -kInfinity : value;
      if (seed % 2 == 0) attributes.Set("hide_at_most", 0.0);
    }
    ASSERT_TRUE(KernelAgrees(Op::kAttentionGrad, attributes, inputs)) << seed;
  }
}

testing::AssertionResult MapReduceAgrees(const Ints& shape, const Ints& axes, const char* kind,
                                         Dice& dice) {
  std::vector<Tensor> inputs = {dice.Random(shape)};
  for (const DType dtype : {DType::kF32, DType::kI64}) {
    Ints sizes = shape;
    for (int64_t& size : sizes) size = dice.OneOf({1, size});
    inputs.push_back(dice.Random(dice.Between(0, 5) == 0 ? Ints{} : sizes, dtype));
  }
  if (kind == std::string_view("max") && inputs[0].size() > 0 && dice.Between(0, 1) == 0)
    inputs[0].values<float>()[dice.Between(0, inputs[0].size() - 1)] = kNan;
  const bool is_wide = dice.Between(0, 2) == 0;
  if (!is_wide) inputs.pop_back();
  const ScalarProgram program =
      is_wide ? ProgramOf("select(less($2, neg($2)), abs($0), exp($1))",
                          {DType::kF32, DType::kF32, DType::kI64})
              : ProgramOf("$c = sub($0, $1); mul($c, $c)", {DType::kF32, DType::kF32});
  return KernelAgrees(Op::kMapReduce, {{"program", program}, {"kind", kind}, {"axes", axes}},
                      inputs);
}

constexpr std::array kKinds = {"sum", "mean", "max"};

TEST(MapReduce, AgreesOverAnyAxesAndBroadcasts) {
  for (int seed = 0; seed < 200; ++seed) {
    Dice dice(seed);
    Ints shape(dice.Between(0, 4));
    Ints axes;
    for (int64_t i = 0; i < std::ssize(shape); ++i) {
      shape[i] = dice.Between(0, 30) == 0 ? 0 : dice.OneOf({1, 2, 3, 7, 17});
      if (dice.Between(0, 1) == 0) axes.push_back(i);
    }
    ASSERT_TRUE(MapReduceAgrees(shape, axes, kKinds[seed % 3], dice)) << seed;
  }
}

TEST(MapReduce, AgreesAcrossBlocksAndSplitSums) {
  Dice dice(6);
  for (const auto& [shape, axes] : std::vector<std::pair<Ints, Ints>>{{{3, 301, 64}, {0, 1}},
                                                                      {{9001, 3}, {0}},
                                                                      {{70, 600}, {0}},
                                                                      {{3, 9001}, {1}},
                                                                      {{1100, 5}, {1}},
                                                                      {{9, 5, 900}, {0, 2}},
                                                                      {{40001}, {0}}}) {
    for (const char* kind : kKinds) {
      ASSERT_TRUE(MapReduceAgrees(shape, axes, kind, dice));
      ASSERT_TRUE(
          KernelAgrees(Op::kReduce, {{"kind", kind}, {"axes", axes}}, {dice.Random(shape)}));
    }
  }
}

TEST(SplitSums, GiveTheSameBitsEachTime) {
  Dice dice(8);
  const Tensor x = dice.Random({4, 40, 40, 16});
  const Tensor dy = dice.Random(x.shape());
  const auto is_repeatable = [&](Op op, const Attributes& attributes) {
    const auto first = RunOnEachSubject(op, attributes, {x, dy});
    const auto again = RunOnEachSubject(op, attributes, {x, dy});
    return std::ranges::equal(first, again, [](const auto& a, const auto& b) {
      return a.ok() && b.ok() && std::memcmp(a->data(), b->data(), a->byte_size()) == 0;
    });
  };
  EXPECT_TRUE(
      is_repeatable(Op::kMapReduce, {{"program", ScalarProgram::Of(ScalarOp::kMul, DType::kF32)},
                                     {"kind", "sum"},
                                     {"axes", Ints{0, 1, 2}}}));
  for (const int64_t padding : {0, 1}) {
    Attributes conv = Conv2D(1, {padding, padding}, {padding, padding});
    conv.Set("window", Ints(2, 2 * padding + 1));
    EXPECT_TRUE(is_repeatable(Op::kConvFilterGrad, conv));
  }
}

TEST(Scatter, ThreadsShareTheLongRowsOfAnEmbedding) {
  Dice dice(7);
  EXPECT_TRUE(KernelAgrees(
      Op::kScatter, {{"axis", int64_t{0}}, {"combine", "add"}},
      {dice.Random({9, 390}), dice.Random({3, 40, 390}), dice.Random({3, 40}, DType::kI64)}));
}

}  // namespace
}  // namespace thimble
