// Matmul, convolution, pooling and attention, with their epilogues.
#include <cmath>
#include <limits>

#include "backends/cpu/test_cases.h"

namespace thimble {
namespace {

TEST(MatMul, AgreesOnEveryTailOfRowsAndColumns) {
  Dice dice(1);
  for (int64_t rows = 1; rows <= 17; ++rows) {
    for (const int64_t columns : {1, 7, 16, 17, 32, 47, 64, 65, 81, 112}) {
      const int64_t depth = dice.OneOf({2, 3, 4, 9, 30});
      ASSERT_TRUE(AgreesWithEpilogue(
          Op::kMatMul, {}, {dice.Random({rows, depth}), dice.Random({depth, columns})}, dice));
    }
  }
}

TEST(MatMul, AgreesAcrossCacheBlocksAndThreads) {
  Dice dice(2);
  for (const Ints& size : {Ints{300, 20, 70},
                           {20, 1100, 75},
                           {1, 4500, 130},
                           {13, 40, 600},
                           {50, 513, 33},
                           {270, 9, 280}}) {
    ASSERT_TRUE(AgreesWithEpilogue(
        Op::kMatMul, {}, {dice.Random({size[0], size[1]}), dice.Random({size[1], size[2]})}, dice));
  }
}

TEST(MatMul, BroadcastsBatchesOnEitherSide) {
  Dice dice(3);
  for (const auto& [a, b] : std::vector<std::pair<Ints, Ints>>{{{2, 3, 5, 7}, {7, 19}},
                                                               {{2, 3, 5, 7}, {2, 3, 7, 19}},
                                                               {{2, 1, 5, 7}, {1, 3, 7, 19}},
                                                               {{1, 1, 5, 7}, {2, 3, 7, 4}},
                                                               {{2, 3, 5, 7}, {1, 1, 7, 4}},
                                                               {{4, 1, 1}, {4, 1, 1}}}) {
    ASSERT_TRUE(AgreesWithEpilogue(Op::kMatMul, {}, {dice.Random(a), dice.Random(b)}, dice));
    for (const DType dtype : {DType::kF64, DType::kI8, DType::kU16, DType::kI32, DType::kI64}) {
      ASSERT_TRUE(KernelAgrees(Op::kMatMul, {}, {dice.Random(a, dtype), dice.Random(b, dtype)}));
    }
  }
}

TEST(MatMul, AnEmptyDepthGivesTheEpilogueOfZero) {
  Dice dice(4);
  const Attributes bias = {{"epilogue", ScalarProgram::Of(ScalarOp::kAdd, DType::kF32)}};
  EXPECT_TRUE(KernelAgrees(Op::kMatMul, bias,
                           {dice.Random({7, 0}), dice.Random({0, 19}), dice.Random({1, 19})}));
}

TEST(MatMul, AClampInRegistersLetsNanThrough) {
  Dice dice(5);
  const Attributes clamp = {
      {"epilogue", ProgramOf("min(max($0, $1), $2)", std::vector(3, DType::kF32))}};
  Tensor a = dice.Random({7, 3});
  a.values<float>()[4] = kNan;
  for (const float low : {0.0f, kNan}) {
    EXPECT_TRUE(KernelAgrees(Op::kMatMul, clamp,
                             {a, dice.Random({3, 19}), Tensor::Scalar(DType::kF32, low),
                              Tensor::Scalar(DType::kF32, 0.5)}));
  }
}

TEST(MatMul, AnActivationAgreesOnExtremesInBlocksOfColumns) {
  const std::vector<float> edges = {0,   1e-20f, -0.5f,  20,        -20,        -87,
                                    -89, 1e30f,  -1e30f, kInfinity, -kInfinity, kNan};
  const Tensor a = Tensor::Of<float>({std::ssize(edges), 1}, edges);
  const Tensor b = Tensor::Of<float>({1, 301}, std::vector(301, 1.0f));
  for (const std::string_view program : {"mul($0, sigmoid($0))", "gelu($0)", "gelu_tanh($0)"}) {
    EXPECT_TRUE(
        KernelAgrees(Op::kMatMul, {{"epilogue", ProgramOf(program, {DType::kF32})}}, {a, b}))
        << program;
  }
}

testing::AssertionResult ConvAgrees(Dice& dice, int64_t groups, int64_t inputs, int64_t filters) {
  WindowCase conv = RandomWindow(dice, groups * inputs);
  conv.attributes.Set("groups", groups);
  conv.window.insert(conv.window.begin(), {groups * filters, inputs});
  return AgreesWithEpilogue(Op::kConv, conv.attributes,
                            {dice.Random(conv.input), dice.Random(conv.window)}, dice);
}

TEST(Conv, DenseAndGroupedAgreeOnRandomWindows) {
  for (int seed = 0; seed < 120; ++seed) {
    Dice dice(seed);
    const int64_t groups = dice.OneOf({1, 1, 2, 3});
    const int64_t inputs = dice.OneOf({1, 3, 4, 9});
    ASSERT_TRUE(ConvAgrees(dice, groups, inputs, dice.OneOf({1, 2, 5, 16, 21}))) << "seed " << seed;
  }
}

TEST(Conv, DeepFiltersAgreeAcrossPasses) {
  for (int seed = 0; seed < 12; ++seed) {
    Dice dice(seed);
    ASSERT_TRUE(ConvAgrees(dice, 1, dice.OneOf({70, 200, 530}), 3)) << "seed " << seed;
  }
}

TEST(Conv, DepthwiseAgreesOnRandomWindows) {
  for (int seed = 0; seed < 120; ++seed) {
    Dice dice(seed);
    ASSERT_TRUE(ConvAgrees(dice, dice.OneOf({2, 7, 16, 35, 67, 150}), 1, 1)) << "seed " << seed;
  }
}

TEST(Conv, DepthwiseAgreesOnCommonWindowsWithAnyPadding) {
  for (int seed = 0; seed < 60; ++seed) {
    Dice dice(seed);
    const int64_t channels = dice.OneOf({16, 19, 40});
    const int64_t window = dice.OneOf({3, 5, 7});
    const int64_t stride = dice.Between(1, 2);
    const Attributes conv = {{"strides", Ints{stride, stride}},
                             {"dilations", Ints{1, 1}},
                             {"low", Shape{window / 2, dice.Between(0, window)}},
                             {"high", Shape{window / 2, dice.Between(0, window)}},
                             {"groups", channels},
                             {"channels_last", int64_t{1}}};
    ASSERT_TRUE(AgreesWithEpilogue(Op::kConv, conv,
                                   {dice.Random({1, 4, dice.Between(7, 33), channels}),
                                    dice.Random({channels, 1, window, window})},
                                   dice))
        << "seed " << seed;
  }
}

TEST(Pool, AgreesOnRandomWindows) {
  for (int seed = 0; seed < 100; ++seed) {
    Dice dice(seed);
    WindowCase pool = RandomWindow(dice, dice.OneOf({1, 3, 16, 35, 140}));
    pool.attributes.Set("window", pool.window);
    pool.attributes.Set("kind", seed % 2 == 0 ? "max" : "sum");
    Tensor x = dice.Random(pool.input);
    if (seed % 5 == 0) x.values<float>()[dice.Between(0, x.size() - 1)] = kNan;
    ASSERT_TRUE(AgreesWithEpilogue(Op::kPool, pool.attributes, {x}, dice)) << "seed " << seed;
  }
}

TEST(Norm, AgreesOnEveryTail) {
  Dice dice(6);
  for (const int64_t width : {1, 2, 7, 8, 17, 33, 384, 1030, 5000}) {
    for (const int64_t center : {0, 1}) {
      ASSERT_TRUE(AgreesWithEpilogue(Op::kNorm, {{"epsilon", 1e-2}, {"center", center}},
                                     {dice.Random({2, 5, width})}, dice));
    }
  }
}

TEST(Norm, ALargeMeanCostsNoAccuracy) {
  Tensor x = Dice(7).Random({3, 771});
  for (float& value : x.values<float>()) value += 1e5f;
  EXPECT_TRUE(KernelAgrees(Op::kNorm, {{"epsilon", 1e-12}, {"center", int64_t{1}}}, {x}));
}

TEST(Softmax, AgreesOnEveryTailAndOnExtremes) {
  Dice dice(8);
  for (const int64_t width : {1, 2, 7, 8, 17, 33, 1030, 9000}) {
    Tensor x = dice.Random({7, width});
    for (float& value : x.values<float>()) value = value * 20 - 1000;
    std::fill_n(x.values<float>().begin(), width, -kInfinity);
    x.values<float>()[width] = kNan;
    x.values<float>()[2 * width] = kInfinity;
    x.values<float>()[3 * width] = -kInfinity;
    x.values<float>()[4 * width] = std::numeric_limits<float>::lowest();
    ASSERT_TRUE(KernelAgrees(Op::kSoftmax, {}, {x}));
  }
}

TEST(Attention, AgreesOnRandomSizesGroupsAndMasks) {
  for (int seed = 0; seed < 60; ++seed) {
    Dice dice(seed);
    const int64_t batch = dice.Between(1, 2);
    const int64_t queries = dice.OneOf({1, 2, 7, 25, 101});
    const int64_t keys = dice.OneOf({0, 1, 5, 16, 17, 50});
    const int64_t groups = dice.Between(1, 2);
    const int64_t heads = groups * dice.Between(1, 2);
    const int64_t depth = dice.OneOf({1, 5, 32});
    std::vector<Tensor> inputs = {dice.Random({batch, queries, heads, depth}),
                                  dice.Random({batch, keys, groups, depth}),
                                  dice.Random({batch, keys, groups, dice.OneOf({1, 9, 32})})};
    if (seed % 3 > 0) {
      inputs.push_back(dice.Random({dice.OneOf({1, batch}), dice.OneOf({1, heads}),
                                    dice.OneOf({1, queries}), dice.OneOf({1, keys, keys})}));
      for (float& value : inputs.back().values<float>()) value = value < -0.3f ? -kInfinity : value;
    }
    const Attributes attributes = {{"scale", seed % 7 == 0 ? -0.5 : 0.3},
                                   {"zero_nans", int64_t{seed % 2}}};
    ASSERT_TRUE(KernelAgrees(Op::kAttention, attributes, inputs)) << "seed " << seed;
  }
}

TEST(Attention, AgreesWhereAMaskHidesTheLastKeys) {
  for (int seed = 0; seed < 40; ++seed) {
    Dice dice(seed);
    const int64_t queries = dice.OneOf({1, 7, 25, 70});
    const int64_t keys = dice.OneOf({5, 16, 33, 70});
    const int64_t reach = dice.Between(-2, 20);
    Tensor mask = dice.Random({2, 1, dice.OneOf({1, queries}), keys});
    for (int64_t i = 0; i < mask.size(); ++i) {
      if (i % keys > i / keys % queries + reach || dice.Between(0, 9) == 0)
        mask.values<float>()[i] = seed % 2 == 0 ? -kInfinity : -2e30f;
    }
    ASSERT_TRUE(KernelAgrees(Op::kAttention, {{"scale", 0.3}, {"hide_at_most", -1e30}},
                             {dice.Random({2, queries, 2, 8}), dice.Random({2, keys, 2, 8}),
                              dice.Random({2, keys, 2, 40}), mask}))
        << "seed " << seed;
  }
}

TEST(Attention, AHiddenKeyMayHoldAnything) {
  Dice dice(9);
  Tensor keys = dice.Random({1, 3, 1, 4});
  keys.values<float>()[5] = kNan;
  const Tensor mask = Tensor::Of<float>({1, 1, 1, 3}, {0, -kInfinity, 1});
  EXPECT_TRUE(KernelAgrees(Op::kAttention, {{"scale", 1.0}, {"hide_at_most", -1e30}},
                           {dice.Random({1, 2, 1, 4}), keys, dice.Random({1, 3, 1, 4}), mask}));
}

}  // namespace
}  // namespace thimble
