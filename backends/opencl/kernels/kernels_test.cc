// Every path through the kernels of this folder, against the reference evaluator. A driver takes
// long to build a program, so the cases vary sizes and strides, which are arguments, and keep to
// few types and scalar programs. primitives_test has the rest.
#include <cmath>
#include <limits>
#include <set>

#include "backends/opencl/kernels/harness.h"
#include "gmock/gmock.h"

namespace thimble::opencl {
namespace {

using testing::HasSubstr;

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr DType kF32 = DType::kF32;

Tensor Shifted(Tensor x, float scale, float shift) {
  for (float& value : x.values<float>()) value = value * scale + shift;
  return x;
}

TEST(Map, BroadcastsOperandsOfMixedTypes) {
  const ScalarProgram program =
      ProgramOf("$s = add($0, $1); select(and($2, less($0, $1)), gelu($s), max($0, $1))",
                {kF32, kF32, DType::kBool});
  Dice dice(1);
  for (const Ints& shape : {Ints{1, 1, 1}, {3, 5, 7}, {3, 9, 48}}) {
    EXPECT_TRUE(KernelAgrees(Op::kMap, {{"program", program}},
                             {dice.Random(shape), dice.Random({shape[0], 1, 1}),
                              dice.Random({1, shape[1], shape[2]}, DType::kBool)}));
  }
}

TEST(Map, IntegersNeverTrapAndCastsSaturate) {
  const ScalarProgram program = ProgramOf(
      "$a = cast<i32>($0); $q = xor(div($a, $1), mul(rem($a, $1), $a));"
      "add(add($q, pow($a, $1)), sub(shift_left($a, $1), shift_right($a, $1)))",
      {DType::kBF16, DType::kI32});
  Tensor floats = *Tensor::Zeros(DType::kBF16, {7, 1});
  int64_t i = 0;
  for (const float x : {kNan, -kInfinity, 3e9f, -7.5f, -1.0f, 0.0f, 3.0f}) {
    floats.SetFromDouble(i++, x);
  }
  EXPECT_TRUE(KernelAgrees(Op::kMap, {{"program", program}},
                           {floats, Tensor::Of<int32_t>({1, 7}, {0, -1, 1, 2, 31, 32, -3})}));
}

TEST(Copy, FollowsAnyStridesOnBothSides) {
  for (int seed = 0; seed < 40; ++seed) {
    Dice dice(seed);
    ASSERT_TRUE(CopyAgrees(dice.Random({dice.OneOf({1, 3}), dice.OneOf({2, 33}), 48}), seed));
  }
}

TEST(Reduce, SumsRowsAndColumnsInOneStageAndInSeveral) {
  Dice dice(2);
  const std::vector<std::pair<Ints, Ints>> cases = {
      {{5, 7}, {1}},   {{5, 7}, {0}},          {{3, 0}, {1}},       {{4, 3}, {}},
      {{70, 64}, {1}}, {{2, 600, 40}, {0, 1}}, {{3, 5, 9}, {0, 2}}, {{2, 20'001}, {1}},
      {{24'000}, {0}}, {{5000, 3}, {0}}};
  for (const auto& [shape, axes] : cases) {
    for (const char* kind : {"sum", "mean"}) {
      EXPECT_TRUE(KernelAgrees(Op::kReduce, {{"kind", kind}, {"axes", axes}},
                               {Shifted(dice.Random(shape), 0.1f, 1)}, 1e-6));
    }
  }
}

TEST(MapReduce, AgreesWithAnOperandForEachChannel) {
  const Attributes attributes = {{"program", ProgramOf("mul($0, sub($0, $1))", {kF32, kF32})},
                                 {"kind", "mean"},
                                 {"axes", Ints{0, 1}}};
  Dice dice(3);
  for (const Ints& shape : {Ints{2, 3, 5}, {3, 500, 5}}) {
    EXPECT_TRUE(
        KernelAgrees(Op::kMapReduce, attributes, {dice.Random(shape), dice.Random({1, 1, 5})}));
  }
}

TEST(MatMul, MultipliesIntegers) {
  Dice dice(4);
  for (const auto& [a, b] : std::vector<std::pair<Ints, Ints>>{{{2, 3, 70}, {70, 5}},
                                                               {{2, 1, 1, 4}, {1, 3, 4, 1}},
                                                               {{3, 0}, {0, 2}},
                                                               {{3, 1}, {1, 2}}}) {
    EXPECT_TRUE(
        KernelAgrees(Op::kMatMul, {}, {dice.Random(a, DType::kI32), dice.Random(b, DType::kI32)}));
  }
}

// Few distinct values, among them both zeros.
Tensor WithTies(Dice& dice, const Ints& shape, bool has_nans) {
  Tensor x = dice.Random(shape);
  for (float& value : x.values<float>()) value = std::round(value * 4);
  for (int i = 0; has_nans && i < 4; ++i) x.values<float>()[dice.Between(0, x.size() - 1)] = kNan;
  return x;
}

TEST(Ordered, ArgMaxScanAndSortAgreeWithTiesAndNan) {
  Dice dice(5);
  for (const Ints& shape : {Ints{2, 1, 1}, {3, 9, 1}, {2, 300, 3}, {1, 33, 40}}) {
    for (const bool second : {false, true}) {
      const Tensor x = WithTies(dice, shape, second);
      EXPECT_TRUE(KernelAgrees(Op::kReduce, {{"kind", "argmax"}, {"axes", Ints{1}}}, {x}));
      EXPECT_TRUE(KernelAgrees(Op::kScan, {{"kind", "sum"}, {"axis", int64_t{1}}}, {x}));
      EXPECT_TRUE(
          KernelAgrees(Op::kSort, {{"axis", int64_t{1}}, {"descending", int64_t{second}}}, {x}));
    }
  }
  EXPECT_TRUE(KernelAgrees(Op::kScan, {{"kind", "sum"}, {"axis", int64_t{0}}},
                           {Shifted(dice.Random({9000}), 1, 1)}, 1e-6));
}

TEST(Softmax, AgreesOnExtremes) {
  Dice dice(6);
  for (const int64_t width : {1, 7, 33, 520}) {
    Tensor x = Shifted(dice.Random({7, width}), 20, -1000);
    std::fill_n(x.values<float>().begin(), width, -kInfinity);
    x.values<float>()[width] = kNan;
    x.values<float>()[2 * width] = kInfinity;
    x.values<float>()[3 * width] = -kInfinity;
    EXPECT_TRUE(KernelAgrees(Op::kSoftmax, {}, {x}));
  }
}

TEST(Norm, AndItsGradientAgreeWithAnEpilogue) {
  const Attributes attributes = {
      {"epsilon", 1e-2},
      {"center", int64_t{1}},
      {"epilogue", ProgramOf("add(mul($0, $1), $2)", {kF32, kF32, kF32})}};
  Dice dice(7);
  for (const int64_t width : {2, 17, 328}) {
    const Ints shape = {2, 3, width};
    std::vector inputs = {dice.Random(shape), dice.Random({1, 1, width}), dice.Random({2, 3, 1})};
    EXPECT_TRUE(KernelAgrees(Op::kNorm, attributes, inputs));
    inputs.insert(inputs.begin() + 1, dice.Random(shape));
    EXPECT_TRUE(KernelAgrees(Op::kNormGrad, attributes, inputs));
  }
}

TEST(Norm, ALargeMeanCostsNoAccuracy) {
  const Attributes attributes = {
      {"epsilon", 1e-12},
      {"center", int64_t{1}},
      {"epilogue", ProgramOf("add(mul($0, $1), $2)", {kF32, kF32, kF32})}};
  EXPECT_TRUE(KernelAgrees(Op::kNorm, attributes,
                           {Shifted(Dice(8).Random({3, 771}), 1, 1e5f), Tensor::Scalar(kF32, 1),
                            Tensor::Scalar(kF32, 0)}));
}

TEST(Pool, AndItsGradientAgreeOnRandomWindows) {
  for (int seed = 0; seed < 24; ++seed) {
    Dice dice(seed);
    const auto pair = [&](int low, int high) {
      return Ints{dice.Between(low, high), dice.Between(low, high)};
    };
    const bool is_max = seed % 3 != 0;
    const Attributes attributes = {{"kind", is_max ? "max" : "sum"}, {"window", pair(1, 3)},
                                   {"strides", pair(1, 3)},          {"dilations", pair(1, 2)},
                                   {"low", ToShape(pair(0, 2))},     {"high", ToShape(pair(0, 2))},
                                   {"channels_last", int64_t{1}}};
    const Tensor x = WithTies(dice, {2, 6, 8, dice.OneOf({1, 3, is_max ? 24 : 5})}, seed % 4 == 0);
    ASSERT_TRUE(KernelAgrees(Op::kPool, attributes, {x})) << "seed " << seed;
    const Ints pooled = Evaluate(InferType(Op::kPool, {x.type()}, attributes)->shape, {});
    ASSERT_TRUE(KernelAgrees(Op::kPoolGrad, attributes, {x, dice.Random(pooled)}))
        << "seed " << seed;
  }
}

TEST(Fold, AddsOverlappingWindows) {
  const Attributes attributes = {{"axis", int64_t{1}},
                                 {"sizes", Shape{8, 7}},
                                 {"strides", Ints{2, 1}},
                                 {"dilations", Ints{1, 2}}};
  EXPECT_TRUE(KernelAgrees(Op::kFold, attributes, {Dice(9).Random({2, 3, 5, 3, 2, 3})}));
}

Tensor Indices(Dice& dice, const Ints& shape, int64_t size) {
  Tensor indices = dice.Random(shape, DType::kI64);
  for (int64_t& index : indices.values<int64_t>()) index = dice.Between(-size, size - 1);
  return indices;
}

TEST(Indexing, GatherAndScatterAgreeWithNegativeAndRepeatedIndices) {
  Dice dice(10);
  for (const Ints& shape : {Ints{2, 5, 1}, {1, 40, 16}}) {
    for (const int64_t count : {0, 1, 150}) {
      const Tensor data = dice.Random(shape);
      const Tensor indices = Indices(dice, {count}, shape[1]);
      EXPECT_TRUE(KernelAgrees(Op::kGather, {{"axis", int64_t{1}}}, {data, indices}));
      EXPECT_TRUE(KernelAgrees(Op::kScatter, {{"axis", int64_t{1}}, {"combine", "add"}},
                               {data, dice.Random({shape[0], count, shape[2]}), indices}));
    }
  }
}

TEST(Indexing, AnIndexOutOfRangeIsAnError) {
  const Tensor data = Dice(11).Random({2, 5});
  for (const int64_t index : {int64_t{5}, int64_t{-6}, int64_t{1} << 32}) {
    const Tensor indices = Tensor::Of<int64_t>({5}, {0, 1, index, 3, 4});
    auto results = RunOnEachSubject(Op::kGather, {{"axis", int64_t{1}}}, {data, indices});
    std::ranges::copy(RunOnEachSubject(Op::kScatter, {{"axis", int64_t{1}}, {"combine", "add"}},
                                       {data, data, indices}),
                      std::back_inserter(results));
    for (const absl::StatusOr<Tensor>& result : results) {
      EXPECT_EQ(result.status().message(),
                "an index is out of range for axis 1 of size 5; expected -5 to 4");
    }
  }
}

TEST(Sizes, DimsAndIotaGiveTheirNumbers) {
  Shape values = ToShape(Axes(19));
  values[17] = -(int64_t{1} << 35);
  EXPECT_TRUE(KernelAgrees(Op::kDims, {{"values", values}}, {}));
  EXPECT_TRUE(KernelAgrees(Op::kIota, {{"size", Shape{137}}}, {}));
}

TEST(Teams, WorkOnVectorsAsOnAPhone) {
  const Subject phone = OpenSubject("a phone", [](DeviceTraits& t) { t.float_vector_width = 4; });
  EXPECT_TRUE(KernelAgreesOn(phone, Op::kReduce, {{"kind", "max"}, {"axes", Ints{0}}},
                             {Dice(12).Random({100, 24})}));
}

TEST(Doubles, GoToTheHostOnADeviceWithoutThem) {
  Subject subject = OpenSubject("no doubles", [](DeviceTraits& t) { t.has_doubles = false; });
  const Tensor x = Dice(13).Random({3, 5}, DType::kF64);
  const Attributes root = {{"program", ProgramOf("cast<f32>(exp(cast<f64>($0)))", {kF32})}};
  EXPECT_THAT(KernelAgreesOn(subject, Op::kMap, root, {Dice(14).Random({4})}).message(),
              HasSubstr("left to the host: the device has no doubles"));
  subject.may_use_host = true;
  EXPECT_TRUE(KernelAgreesOn(subject, Op::kMap, root, {Dice(14).Random({4})}));
  EXPECT_TRUE(KernelAgreesOn(subject, Op::kReduce, {{"kind", "sum"}, {"axes", Ints{0}}}, {x}));
  EXPECT_TRUE(KernelAgreesOn(subject, Op::kScan, {{"kind", "sum"}, {"axis", int64_t{1}}}, {x}));
  EXPECT_TRUE(KernelAgreesOn(subject, Op::kMatMul, {}, {x, x.Reshaped({5, 3})}));
}

// The rest need no driver.

absl::StatusOr<Launches> PlanCopy(const Ints& shape, const Ints& strides) {
  return PlanLaunches({"copy", {}, {{kF32, shape, strides}}, {{kF32, shape, DenseStrides(shape)}}},
                      {});
}

TEST(Launches, OtherSizesNeedNoOtherProgram) {
  std::set<std::string> sources;
  for (const Ints& shape : {Ints{1}, {1000}, {3, 7, 5}, {2, 3, 4, 5}}) {
    Ints strides = DenseStrides(shape);
    for (int64_t& stride : strides) stride = stride * 2 + 1;
    sources.insert(PlanCopy(shape, strides)->launches.at(0).source);
  }
  EXPECT_EQ(sources.size(), 1);
}

TEST(Launches, WhatOverflows32BitsIsLeftToTheHost) {
  constexpr int64_t kHalf = int64_t{1} << 30;
  EXPECT_TRUE(PlanCopy({2 * kHalf - 1}, {1}).ok());
  EXPECT_TRUE(absl::IsUnimplemented(PlanCopy({2, kHalf}, {0, 1}).status()));
  EXPECT_TRUE(absl::IsUnimplemented(PlanCopy({3}, {-kHalf}).status()));
}

TEST(Launches, WhatOverflows32BitsHasNoLeastScratchForABudget) {
  const Operand large = {kF32, {int64_t{1} << 31}, {1}};
  KernelCall call = {"copy", {}, {large}, {large}};
  call.scratch_limit = kLastResort;
  EXPECT_TRUE(absl::IsOutOfRange(PlanLaunches(call, {}).status()));
}

}  // namespace
}  // namespace thimble::opencl
