// Products with narrow weights.
#include <array>

#include "backends/cpu/test_cases.h"

namespace thimble {
namespace {

constexpr std::array kCodeTypes = {DType::kF16, DType::kBF16, DType::kI8, DType::kU8,
                                   DType::kI4,  DType::kU4,   DType::kI2, DType::kU2};

// Integers take every bit pattern, also in the bits above a compact type's own.
Tensor RandomCodes(Dice& dice, const Ints& shape, DType type) {
  Tensor codes = dice.Random(shape, type);
  for (int64_t i = 0; !IsFloat(type) && i < codes.size(); ++i) {
    codes.data()[i] = static_cast<std::byte>(dice.Between(0, 255));
  }
  return codes;
}

TEST(NarrowMatMul, AgreesForEachTypeAndBlock) {
  for (int seed = 0; seed < 96; ++seed) {
    Dice dice(seed);
    const DType type = kCodeTypes[seed % kCodeTypes.size()];
    const int64_t rows = dice.OneOf({1, 2, 7, 13});
    const int64_t depth = dice.OneOf({1, 2, 33, 64, 131, 603});
    const int64_t columns = dice.OneOf({1, 16, 23, 81});
    const int64_t block = dice.OneOf({1, 5, 32, 1000});
    const Ints table = {(depth + block - 1) / block, columns};
    // Weights of about 1, since a clamp would keep the rounding of large sums and hide their size.
    Tensor scales = dice.Random(table);
    for (float& scale : scales.values<float>())
      scale /= type == DType::kI8 || type == DType::kU8 ? 128 : 1;
    ASSERT_TRUE(
        AgreesWithEpilogue(Op::kMatMul, {{"block", block}},
                           {dice.Random({rows, depth}), RandomCodes(dice, {depth, columns}, type),
                            scales, RandomCodes(dice, table, type)},
                           dice))
        << "seed " << seed;
  }
}

TEST(NarrowMatMul, HalfFloatsKeepTheirSpecialValues) {
  Tensor weights = *Tensor::Zeros(DType::kF16, {1, 1 << 16});
  for (int i = 0; i < 1 << 16; ++i) weights.values<Float16>()[i].bits = i;
  Tensor ones = *Tensor::Zeros(DType::kF32, weights.shape());
  std::ranges::fill(ones.values<float>(), 1.0f);
  EXPECT_TRUE(KernelAgrees(
      Op::kMatMul, {{"block", int64_t{1}}},
      {Tensor::Of<float>({1, 1}, {1}), weights, ones, *Tensor::Zeros(DType::kF16, ones.shape())},
      0));
}

TEST(IntegerMatMul, IsExactWhereAFloatWouldRound) {
  for (int seed = 0; seed < 48; ++seed) {
    Dice dice(seed);
    const DType type = seed % 2 == 0 ? DType::kI8 : DType::kU8;
    const int64_t depth = dice.OneOf({1, 2, 7, 64, 301, 1031});
    const int64_t columns = dice.OneOf({1, 16, 23, 81});
    Tensor x = *Tensor::Zeros(DType::kI16, {2, dice.Between(1, 9), depth});
    for (int16_t& value : x.values<int16_t>())
      value = static_cast<int16_t>(dice.Between(-32768, 32767));
    std::vector inputs = {x, RandomCodes(dice, {depth, columns}, type),
                          dice.Random({1, columns}, DType::kI32),
                          RandomCodes(dice, {1, columns}, type)};
    ASSERT_TRUE(KernelAgrees(Op::kMatMul, {{"block", depth}}, inputs)) << "seed " << seed;
    inputs[2] = dice.Random({1, columns});
    ASSERT_TRUE(AgreesWithEpilogue(Op::kMatMul, {{"block", depth}}, inputs, dice))
        << "seed " << seed;
  }
}

TEST(NarrowConv, AgreesOnRandomWindows) {
  for (int seed = 0; seed < 48; ++seed) {
    Dice dice(seed);
    const DType type = kCodeTypes[seed % kCodeTypes.size()];
    const bool is_deep = seed % 7 == 0;
    const int64_t groups = is_deep ? 1 : dice.OneOf({1, 2, 3});
    const int64_t inputs = is_deep ? dice.OneOf({71, 530}) : dice.OneOf({2, 3, 9});
    const int64_t filters = groups * (is_deep ? 3 : dice.OneOf({1, 5, 16, 21}));
    WindowCase conv = RandomWindow(dice, groups * inputs);
    conv.attributes.Set("groups", groups);
    conv.attributes.Set("block", int64_t{1});
    conv.window.insert(conv.window.begin(), {filters, inputs});
    ASSERT_TRUE(
        AgreesWithEpilogue(Op::kConv, conv.attributes,
                           {dice.Random(conv.input), RandomCodes(dice, conv.window, type),
                            dice.Random({1, filters}), RandomCodes(dice, {1, filters}, type)},
                           dice))
        << "seed " << seed;
  }
}

TEST(NarrowConv, AgreesByWinogradsMethod) {
  for (const DType type : kCodeTypes) {
    Dice dice(static_cast<uint64_t>(type));
    const Attributes conv = {{"strides", Ints{1, 1}}, {"dilations", Ints{1, 1}},
                             {"low", Shape{1, 1}},    {"high", Shape{1, 1}},
                             {"groups", int64_t{1}},  {"channels_last", int64_t{1}},
                             {"block", int64_t{1}}};
    ASSERT_TRUE(
        AgreesWithEpilogue(Op::kConv, conv,
                           {dice.Random({1, 12, 15, 80}), RandomCodes(dice, {48, 80, 3, 3}, type),
                            dice.Random({1, 48}), RandomCodes(dice, {1, 48}, type)},
                           dice));
  }
}

}  // namespace
}  // namespace thimble
