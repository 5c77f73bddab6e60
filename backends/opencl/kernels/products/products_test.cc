// The products against the reference evaluator. Each epilogue makes a program of its own, which
// takes a second to build, so most cases have none.
#include "backends/opencl/kernels/products/products.h"

#include <limits>

#include "backends/testing/kernel_harness.h"
#include "gmock/gmock.h"

namespace thimble::opencl {
namespace {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr double kTolerance = 2e-5;

// With an operand of each kind: along the last axis, whole, one for each row, and a scalar.
testing::AssertionResult AgreesWithEpilogue(Op op, Attributes attributes,
                                            std::vector<Tensor> inputs, const Ints& result,
                                            Dice& dice) {
  Ints bias(result.size(), 1);
  bias.back() = result.back();
  Ints rows = result;
  rows.back() = 1;
  for (const Ints& shape : {bias, result, rows, Ints{}}) inputs.push_back(dice.Random(shape));
  attributes.Set("epilogue",
                 ProgramOf("max(mul(sub(add($0, $1), $2), $3), $4)", std::vector(5, DType::kF32)));
  return KernelAgrees(op, attributes, inputs, kTolerance);
}

testing::AssertionResult MatMulAgrees(const Ints& a, const Ints& b, Dice& dice) {
  return KernelAgrees(Op::kMatMul, {}, {dice.Random(a), dice.Random(b)}, kTolerance);
}

TEST(MatMul, AgreesOnTailsOfRowsColumnsAndDepth) {
  Dice dice(1);
  for (const int64_t rows : {1, 2, 4, 5, 9, 17}) {
    for (const int64_t columns : {1, 7, 16, 33, 67}) {
      const int64_t depth = dice.OneOf({1, 3, 16, 21});
      ASSERT_TRUE(MatMulAgrees({rows, depth}, {depth, columns}, dice));
    }
  }
}

TEST(MatMul, AgreesAcrossTilesAndSharesOfTheDepth) {
  Dice dice(2);
  for (const Ints& size :
       {Ints{141, 5, 35}, {6, 5, 150}, {7, 1100, 37}, {1, 1100, 70}, {3, 1030, 5}}) {
    ASSERT_TRUE(MatMulAgrees({size[0], size[1]}, {size[1], size[2]}, dice));
  }
}

TEST(MatMul, BroadcastsBatchesOfAnyRank) {
  Dice dice(3);
  EXPECT_TRUE(MatMulAgrees({2, 3, 5, 7}, {7, 35}, dice));
  EXPECT_TRUE(MatMulAgrees({2, 3, 1, 7}, {1, 1, 7, 35}, dice));
  EXPECT_TRUE(MatMulAgrees({2, 1, 5, 7}, {1, 3, 7, 35}, dice));
  EXPECT_TRUE(MatMulAgrees({2, 1, 2, 1030}, {2, 2, 1030, 3}, dice));
  EXPECT_TRUE(MatMulAgrees({2, 1, 2, 1, 2, 1, 1, 3}, {1, 2, 1, 2, 1, 2, 3, 2}, dice));
}

TEST(MatMul, AppliesItsEpilogueOnceEvenToNothing) {
  Dice dice(4);
  for (const int64_t rows : {1, 7}) {
    for (const int64_t depth : {0, 9, 1030}) {
      ASSERT_TRUE(AgreesWithEpilogue(Op::kMatMul, {},
                                     {dice.Random({2, rows, depth}), dice.Random({2, depth, 35})},
                                     {2, rows, 35}, dice));
    }
  }
}

TEST(MatMul, KeepsANanToItsOwnRowAndColumn) {
  Dice dice(5);
  Tensor a = dice.Random({7, 5});
  Tensor b = dice.Random({5, 35});
  a.values<float>().back() = kNan;
  b.values<float>().back() = kInfinity;
  EXPECT_TRUE(KernelAgrees(Op::kMatMul, {}, {a, b}, kTolerance));
}

// A convolution, and the shapes of its tensors.
struct Conv {
  Attributes attributes;
  Ints x, w, y;

  Attributes OfInputGrad() const {
    Attributes result = attributes;
    result.Set("sizes", ToShape(Ints(x.begin() + 1, x.end() - 1)));
    return result;
  }
  Attributes OfFilterGrad() const {
    Attributes result = attributes;
    result.Set("window", Ints(w.begin() + 2, w.end()));
    return result;
  }
};

struct Side {
  int64_t in, window = 1, stride = 1, dilation = 1, low = 0, high = 0;
};

// `channels` and `filters` are those of one group.
Conv MakeConv(int64_t batch, const std::vector<Side>& sides, int64_t groups, int64_t channels,
              int64_t filters) {
  Conv conv = {.x = {batch}, .w = {groups * filters, channels}, .y = {batch}};
  Ints strides, dilations;
  Shape low, high;
  for (const Side& side : sides) {
    conv.x.push_back(side.in);
    conv.w.push_back(side.window);
    conv.y.push_back(
        (side.low + side.in + side.high - (side.window - 1) * side.dilation - 1) / side.stride + 1);
    strides.push_back(side.stride);
    dilations.push_back(side.dilation);
    low.emplace_back(side.low);
    high.emplace_back(side.high);
  }
  conv.x.push_back(groups * channels);
  conv.y.push_back(groups * filters);
  conv.attributes = {{"strides", strides}, {"dilations", dilations}, {"low", low},
                     {"high", high},       {"groups", groups},       {"channels_last", int64_t{1}}};
  return conv;
}

std::vector<Side> RandomSides(Dice& dice) {
  std::vector<Side> sides(dice.OneOf({1, 2, 2, 3}));
  for (Side& side : sides) {
    side = {.window = dice.Between(1, sides.size() == 3 ? 2 : 4),
            .stride = dice.OneOf({1, 1, 2, 3}),
            .dilation = dice.OneOf({1, 1, 2, 3}),
            .low = dice.OneOf({0, 0, 1, 3}),
            .high = dice.OneOf({0, 0, 1, 2})};
    const int64_t reach = (side.window - 1) * side.dilation + 1;
    side.in =
        std::max<int64_t>(reach - side.low - side.high, 1) + dice.Between(0, 6 / std::ssize(sides));
  }
  return sides;
}

testing::AssertionResult AgreesWithGradients(const Conv& conv, Dice& dice) {
  const Tensor x = dice.Random(conv.x);
  const Tensor w = dice.Random(conv.w);
  const Tensor dy = dice.Random(conv.y);
  testing::AssertionResult result = KernelAgrees(Op::kConv, conv.attributes, {x, w}, kTolerance);
  if (result) result = KernelAgrees(Op::kConvInputGrad, conv.OfInputGrad(), {dy, w}, kTolerance);
  if (result) result = KernelAgrees(Op::kConvFilterGrad, conv.OfFilterGrad(), {x, dy}, kTolerance);
  return result;
}

TEST(Conv, AgreesWithGradientsOnRandomWindows) {
  for (int seed = 0; seed < 40; ++seed) {
    Dice dice(seed);
    const Conv conv = MakeConv(dice.Between(1, 2), RandomSides(dice), dice.OneOf({1, 1, 2}),
                               dice.OneOf({1, 3, 4, 18}), dice.OneOf({2, 5, 17}));
    ASSERT_TRUE(AgreesWithGradients(conv, dice)) << "seed " << seed;
  }
}

TEST(Conv, AgreesWithGradientsAcrossTilesAndShares) {
  Dice dice(1);
  EXPECT_TRUE(AgreesWithGradients(MakeConv(2, {{530, 2, 1, 1, 1}}, 2, 2, 2), dice));
  EXPECT_TRUE(AgreesWithGradients(MakeConv(1, {{4, 3, 1, 1, 1, 1}}, 1, 350, 3), dice));
  EXPECT_TRUE(AgreesWithGradients(MakeConv(1, {{4, 2}}, 1, 2, 140), dice));
}

TEST(Conv, AgreesWithGradientsOnWindowsOfOne) {
  Dice dice(2);
  for (const Side& side :
       {Side{3}, Side{1}, Side{4, 1, 2}, Side{3, 1, 2}, Side{2, 1, 1, 1, 0, 1}}) {
    ASSERT_TRUE(AgreesWithGradients(MakeConv(2, {side, side}, 2, 5, 6), dice));
    ASSERT_TRUE(AgreesWithGradients(MakeConv(1, {side}, 1, 5, 6), dice));
  }
}

TEST(Conv, DepthwiseAgreesWithGradients) {
  for (int seed = 0; seed < 25; ++seed) {
    Dice dice(seed);
    const Conv conv =
        MakeConv(dice.Between(1, 2), RandomSides(dice), dice.OneOf({2, 16, 35}), 1, 1);
    ASSERT_TRUE(AgreesWithGradients(conv, dice)) << "seed " << seed;
  }
  Dice dice(0);
  EXPECT_TRUE(AgreesWithGradients(MakeConv(2, {{13, 3, 1, 1, 1, 1}, {11, 2}}, 17, 1, 1), dice));
}

TEST(Conv, AnEmptyBatchGivesTheFiltersNoGradient) {
  Dice dice(3);
  EXPECT_TRUE(AgreesWithGradients(MakeConv(0, {{5, 3}}, 1, 2, 3), dice));
  EXPECT_TRUE(AgreesWithGradients(MakeConv(0, {{5, 3}}, 2, 1, 1), dice));
}

TEST(Conv, AppliesEpiloguesByGroupAndByPhase) {
  Dice dice(4);
  for (const int64_t channels : {1, 5}) {
    // Some positions of the input are in no window.
    const Conv conv = MakeConv(2, {{5, 2, 3}, {4, 3, 2, 1, 1, 1}}, 3, channels, channels);
    const Tensor w = dice.Random(conv.w);
    EXPECT_TRUE(
        AgreesWithEpilogue(Op::kConv, conv.attributes, {dice.Random(conv.x), w}, conv.y, dice));
    EXPECT_TRUE(AgreesWithEpilogue(Op::kConvInputGrad, conv.OfInputGrad(), {dice.Random(conv.y), w},
                                   conv.x, dice));
  }
}

TEST(Attention, AgreesOnRandomSizesGroupsAndMasks) {
  for (int seed = 0; seed < 30; ++seed) {
    Dice dice(seed);
    const int64_t batch = dice.Between(1, 2);
    const int64_t queries = dice.OneOf({1, 3, 5, 18});
    const int64_t keys = dice.OneOf({0, 1, 16, 21, 70});
    const int64_t groups = dice.Between(1, 2);
    const int64_t heads = groups * dice.Between(1, 2);
    const int64_t depth = dice.OneOf({1, 5, 19});
    std::vector<Tensor> inputs = {dice.Random({batch, queries, heads, depth}),
                                  dice.Random({batch, keys, groups, depth}),
                                  dice.Random({batch, keys, groups, dice.OneOf({1, 9, 36})})};
    if (seed % 3 > 0) {
      const Ints mask = {dice.OneOf({1, batch}), dice.OneOf({1, heads}), dice.OneOf({1, queries}),
                         dice.OneOf({1, keys, keys})};
      inputs.push_back(dice.Random(mask));
      std::ranges::replace_if(
          inputs.back().values<float>(), [](float value) { return value < -0.3f; }, -kInfinity);
    }
    const Attributes attributes = {{"scale", seed % 5 == 0 ? -2.0 : 0.4},
                                   {"zero_nans", int64_t{seed % 2}}};
    ASSERT_TRUE(KernelAgrees(Op::kAttention, attributes, inputs, kTolerance)) << "seed " << seed;
  }
}

TEST(Attention, AgreesAcrossTilesOfQueriesDepthAndValues) {
  Dice dice(1);
  for (const Ints& size : {Ints{140, 3, 3}, {5, 140, 3}, {5, 3, 140}}) {
    ASSERT_TRUE(KernelAgrees(Op::kAttention, {{"scale", 1.0}},
                             {dice.Random({1, size[0], 1, size[1]}),
                              dice.Random({1, 5, 1, size[1]}), dice.Random({1, 5, 1, size[2]})},
                             kTolerance));
  }
}

TEST(Attention, CarriesExtremeScoresFromTileToTile) {
  constexpr int64_t kKeys = 140;
  // A query for each pair of the mask's values: for the first keys, and for the last.
  const std::vector<std::pair<float, float>> halves = {
      {-kInfinity, 0}, {0, -kInfinity}, {-kInfinity, -kInfinity},
      {kNan, 0},       {0, kInfinity},  {kInfinity, 0},
      {-100, 5},       {5, -100}};
  Dice dice(2);
  for (const int64_t queries : {4, 8}) {
    Tensor mask = dice.Random({8 / queries, 1, queries, kKeys});
    for (int64_t i = 0; i < mask.size(); ++i) {
      mask.values<float>()[i] =
          i % kKeys < 130 ? halves[i / kKeys].first : halves[i / kKeys].second;
    }
    const Tensor keys = dice.Random({8 / queries, kKeys, 1, 3});
    for (const int64_t zero_nans : {0, 1}) {
      ASSERT_TRUE(KernelAgrees(Op::kAttention, {{"scale", 1.0}, {"zero_nans", zero_nans}},
                               {dice.Random({8 / queries, queries, 1, 3}), keys, keys, mask},
                               kTolerance));
    }
  }
}

TEST(Attention, HidesKeysByTheExactThreshold) {
  Dice dice(3);
  Tensor keys = dice.Random({1, 3, 1, 4});
  keys.values<float>()[1] = kNan;
  // As a float, -0.7 is a little larger, so the second key is not hidden.
  const Tensor mask = Tensor::Of<float>({1, 1, 1, 3}, {-1, -0.7f, 0});
  for (const int64_t queries : {1, 6}) {
    EXPECT_TRUE(KernelAgrees(
        Op::kAttention, {{"scale", 1.0}, {"hide_at_most", -0.7}},
        {dice.Random({1, queries, 1, 4}), keys, dice.Random({1, 3, 1, 4}), mask}, kTolerance));
  }
}

Operand Dense(const Ints& shape) { return {DType::kF32, shape, DenseStrides(shape)}; }

KernelCall MatMulCall(int64_t rows, int64_t depth, int64_t columns) {
  return {"matmul", {}, {Dense({rows, depth}), Dense({depth, columns})}, {Dense({rows, columns})}};
}

TEST(Launches, OtherSizesNeedNoOtherProgram) {
  const absl::StatusOr<Launches> first = PlanProductLaunches(MatMulCall(197, 64, 768), {});
  const absl::StatusOr<Launches> second = PlanProductLaunches(MatMulCall(9, 3, 1001), {});
  ASSERT_TRUE(first.ok() && second.ok());
  EXPECT_EQ(first->launches[0].source, second->launches[0].source);
}

TEST(Launches, AnOperandPastThirtyTwoBitsIsRefused) {
  const absl::Status status = PlanProductLaunches(MatMulCall(1, 1 << 16, 1 << 15), {}).status();
  EXPECT_EQ(status.code(), absl::StatusCode::kOutOfRange);
  EXPECT_THAT(status.message(), testing::HasSubstr("2147483648 elements"));
}

}  // namespace
}  // namespace thimble::opencl
