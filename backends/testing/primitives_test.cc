// Maps, reductions and the ops that move or order elements, on whichever backend links this in.
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "backends/testing/kernel_harness.h"
#include "gmock/gmock.h"
#include "ir/eval/evaluator.h"

namespace thimble {
namespace {

constexpr double kInfinite = std::numeric_limits<double>::infinity();

std::vector<DType> AllTypes() {
  std::vector<DType> types;
  for (int i = 0; i <= static_cast<int>(DType::kBool); ++i) types.push_back(static_cast<DType>(i));
  return types;
}

// The values at which implementations go wrong, with either sign.
Tensor EdgeValues(DType dtype) {
  const std::vector<double> floats = {0,
                                      1e-30,
                                      6e-8,
                                      3e-5,
                                      0.01,
                                      0.4999,
                                      0.5,
                                      0.9,
                                      0.9999,
                                      1,
                                      1.00048828125,
                                      1.01171875,
                                      1.5,
                                      2,
                                      2.5,
                                      3,
                                      5.9,
                                      6.1,
                                      20,
                                      80,
                                      88.5,
                                      100,
                                      127.5,
                                      256,
                                      999,
                                      32768,
                                      65519,
                                      65520,
                                      8388607.5,
                                      2147483648.0,
                                      4294967296.0,
                                      0x1p63,
                                      0x1p64,
                                      3e38,
                                      kInfinite,
                                      std::nan("")};
  std::vector<uint64_t> integers = {
      0, 1, 2, 3, 7, 8, 15, 16, 31, 32, 63, 64, 65, 2049, (1u << 24) + 1};
  for (const int bit : {7, 15, 31, 63})
    integers.insert(integers.end(), {uint64_t{1} << bit, (uint64_t{1} << bit) - 1});
  Tensor values =
      *Tensor::Zeros(dtype, {2 * (IsFloat(dtype) ? std::ssize(floats) : std::ssize(integers))});
  for (int64_t i = 0; i < values.size(); ++i) {
    if (IsFloat(dtype)) {
      values.SetFromDouble(i, i % 2 == 0 ? floats[i / 2] : -floats[i / 2]);
    } else {
      const uint64_t bits =
          dtype == DType::kBool ? i % 3 / 2 : (i % 2 == 0 ? integers[i / 2] : -integers[i / 2]);
      std::memcpy(values.data() + ByteSize(dtype, i), &bits, ByteSize(dtype));
    }
  }
  return values;
}

// Each element on its own, so that a large one cannot hide the error in a small one.
testing::AssertionResult EachElementAgrees(const ScalarProgram& program,
                                           const std::vector<Tensor>& inputs, double relative,
                                           double absolute) {
  const Tensor expected = *EvaluateOp(Op::kMap, {{"program", program}}, inputs);
  for (const absl::StatusOr<Tensor>& actual :
       RunOnEachSubject(Op::kMap, {{"program", program}}, inputs)) {
    if (!actual.ok()) return testing::AssertionFailure() << actual.status();
    const int64_t bytes = ByteSize(expected.dtype());
    for (int64_t i = 0; i < expected.size(); ++i) {
      const double a = actual->GetAsDouble(i);
      const double e = expected.GetAsDouble(i);
      const bool close =
          IsFloat(expected.dtype())
              ? a == e || (std::isnan(a) && std::isnan(e)) ||
                    (std::isfinite(e) && std::abs(a - e) <= relative * std::abs(e) + absolute)
              : std::memcmp(actual->data() + i * bytes, expected.data() + i * bytes, bytes) == 0;
      if (close) continue;
      return testing::AssertionFailure()
             << Name(program.code[0].op) << " on " << Name(inputs[0].dtype()) << " "
             << inputs[0].GetAsDouble(i * inputs[0].size() / expected.size()) << ", "
             << inputs.back().GetAsDouble(i % inputs.back().size()) << " gives "
             << Name(expected.dtype()) << " " << a << ", not " << e;
    }
  }
  return testing::AssertionSuccess();
}

// These are computed from a tail probability, or near a zero, with an absolute error.
double AbsoluteTolerance(ScalarOp op) {
  using enum ScalarOp;
  return op == kGelu || op == kGeluTanh || op == kSin || op == kCos || op == kTan ? 5e-7 : 1e-37;
}

TEST(Map, EveryOpAgreesOnEveryPairOfEdgeValues) {
  for (const DType dtype : AllTypes()) {
    const Tensor values = EdgeValues(dtype);
    for (int i = 1; i < kScalarOpCount && !IsNarrowFloat(dtype); ++i) {
      const auto op = static_cast<ScalarOp>(i);
      const std::optional<DType> result = ResultType(op, std::vector(Arity(op), dtype));
      if (!result || op == ScalarOp::kSelect) continue;
      std::vector<Tensor> inputs = {values.Reshaped({values.size(), 1}),
                                    values.Reshaped({1, values.size()})};
      inputs.resize(Arity(op));
      EXPECT_TRUE(EachElementAgrees(ScalarProgram::Of(op, *result), inputs,
                                    dtype == DType::kF32 ? 1e-5 : 1e-12, AbsoluteTolerance(op)));
    }
  }
}

TEST(Map, FloatFunctionsAreAccurateOverTheirWholeRange) {
  Tensor x = *Tensor::Zeros(DType::kF32, {20001});
  for (int64_t i = 0; i < x.size(); ++i)
    x.SetFromDouble(i, 12 * std::pow(static_cast<double>(i - 10000) / 10000, 3));
  for (int i = static_cast<int>(ScalarOp::kFloor); i < kScalarOpCount; ++i) {
    const auto op = static_cast<ScalarOp>(i);
    EXPECT_TRUE(EachElementAgrees(ScalarProgram::Of(op, DType::kF32), {x},
                                  op == ScalarOp::kTan ? 1e-4 : 2e-6, AbsoluteTolerance(op)));
  }
}

// A backend may keep its vector code for tensors that are long enough.
TEST(Map, FunctionsAgreeOnEdgeValuesInALongRow) {
  for (const DType dtype : {DType::kF32, DType::kBool, DType::kU32}) {
    const Tensor values = EdgeValues(dtype);
    const Tensor row =
        EvaluateOp(Op::kConcat, {{"axis", int64_t{0}}}, std::vector(32, values)).value();
    for (const DType to : {DType::kF32, DType::kBool}) {
      EXPECT_TRUE(EachElementAgrees(ScalarProgram::Of(ScalarOp::kCast, to), {row}, 0, 0));
    }
    for (int i = 1; i < kScalarOpCount; ++i) {
      const auto op = static_cast<ScalarOp>(i);
      const std::optional<DType> result = ResultType(op, std::vector(Arity(op), dtype));
      if (!result || op == ScalarOp::kSelect) continue;
      std::vector<Tensor> inputs = {row.Reshaped({1, row.size()}),
                                    values.Reshaped({values.size(), 1})};
      if (Arity(op) == 2) std::swap(inputs[0], inputs[1]);
      inputs.resize(Arity(op));
      EXPECT_TRUE(
          EachElementAgrees(ScalarProgram::Of(op, *result), inputs, 1e-5, AbsoluteTolerance(op)));
    }
  }
}

TEST(Map, EveryCastIsExact) {
  for (const DType from : AllTypes()) {
    for (const DType to : AllTypes()) {
      EXPECT_TRUE(
          EachElementAgrees(ScalarProgram::Of(ScalarOp::kCast, to), {EdgeValues(from)}, 0, 0));
    }
  }
}

TEST(Map, NarrowFloatsRoundToNearestEvenEverywhere) {
  Tensor wide = *Tensor::Zeros(DType::kF32, {1 << 16, 6});
  Tensor narrow = *Tensor::Zeros(DType::kF16, {1 << 16});
  for (uint32_t high = 0; high < 1 << 16; ++high) {
    narrow.values<Float16>()[high].bits = high;
    size_t i = size_t{high} * 6;
    for (const uint32_t low : {0x0000, 0x1000, 0x1001, 0x3000, 0x7FFF, 0x8000})
      wide.values<float>()[i++] = std::bit_cast<float>(high << 16 | low);
  }
  EXPECT_TRUE(EachElementAgrees(ScalarProgram::Of(ScalarOp::kCast, DType::kF16), {wide}, 0, 0));
  EXPECT_TRUE(EachElementAgrees(ScalarProgram::Of(ScalarOp::kCast, DType::kBF16), {wide}, 0, 0));
  EXPECT_TRUE(EachElementAgrees(ScalarProgram::Of(ScalarOp::kCast, DType::kF32), {narrow}, 0, 0));
}

TEST(Map, CompactTypesConvertExactly) {
  // Every exponent, with each pattern of the five bits that decide a rounding, and a bit below
  // them.
  Tensor wide = *Tensor::Zeros(DType::kF32, {1 << 15});
  for (uint32_t i = 0; i < 1 << 15; ++i) {
    wide.values<float>()[i] = std::bit_cast<float>(i >> 1 << 18 | (i & 1));
  }
  for (int i = static_cast<int>(DType::kBool) + 1; i < kDTypeCount; ++i) {
    const auto type = static_cast<DType>(i);
    Tensor codes = *Tensor::Zeros(type, {256});
    for (int code = 0; code < 256; ++code) codes.values<uint8_t>()[code] = code;
    EXPECT_TRUE(EachElementAgrees(ScalarProgram::Of(ScalarOp::kCast, DType::kF32), {codes}, 0, 0));
    EXPECT_TRUE(
        KernelAgrees(Op::kMap, {{"program", ScalarProgram::Of(ScalarOp::kCast, type)}}, {wide}));
  }
}

Ints RandomShape(Dice& dice, int64_t least_rank) {
  Ints shape(dice.Between(least_rank, 4));
  for (int64_t& size : shape) size = dice.OneOf({1, 2, 3, 5});
  if (!shape.empty())
    shape[dice.Between(0, std::ssize(shape) - 1)] = dice.OneOf({1, 4, 17, 70, 600});
  if (shape.size() == 2) shape[dice.Between(0, 1)] = dice.OneOf({3, 40, 130});
  return shape;
}

Ints Shrunk(Ints shape, Dice& dice) {
  for (int64_t& size : shape) size = dice.OneOf({1, size, size});
  return dice.Between(0, 5) == 0 ? Ints{} : shape;
}

TEST(Map, ProgramsOfMixedTypesAgreeUnderAnyBroadcast) {
  const std::vector<DType> types = {DType::kF32, DType::kF32, DType::kI8, DType::kBool};
  const std::vector<ScalarProgram> programs = {
      ProgramOf("$s = add($0, $1); select($3, mul($s, tanh($s)), sub(cast<f32>($2), $0))", types),
      ProgramOf("add(cast<i64>(less($0, $1)), mul(cast<i64>($2), cast<i64>(not($3))))", types),
      ProgramOf("select($3, cast<f16>($0), cast<f16>($2))", types),
      ProgramOf("sub($1, $0)", types)};
  for (int seed = 0; seed < 160; ++seed) {
    Dice dice(seed);
    const Ints shape = RandomShape(dice, 0);
    std::vector<Tensor> inputs;
    inputs.reserve(types.size());
    for (const DType dtype : types) inputs.push_back(dice.Random(Shrunk(shape, dice), dtype));
    ASSERT_TRUE(KernelAgrees(Op::kMap, {{"program", programs[seed % programs.size()]}}, inputs))
        << "seed " << seed;
  }
}

DType RandomWideType(Dice& dice) {
  constexpr std::array kTypes = {DType::kF32, DType::kF32, DType::kF64, DType::kI8,
                                 DType::kU16, DType::kI32, DType::kI64};
  return kTypes[dice.Between(0, kTypes.size() - 1)];
}

// Near 1, so that long sums do not cancel and long products stay in range.
Tensor Benign(Dice& dice, Ints shape, DType dtype) {
  Tensor x = dice.Random(std::move(shape), dtype);
  for (int64_t i = 0; IsFloat(dtype) && i < x.size(); ++i)
    x.SetFromDouble(i, 1 + x.GetAsDouble(i) / 64);
  return x;
}

TEST(Reduce, AgreesOverAnyAxes) {
  for (int seed = 0; seed < 300; ++seed) {
    Dice dice(seed);
    Ints shape = RandomShape(dice, 0);
    if (seed % 13 == 0 && !shape.empty()) shape[0] = 0;
    Ints axes = Axes(static_cast<int>(shape.size()));
    std::erase_if(axes, [&](int64_t) { return dice.Between(0, 1) == 0; });
    const std::string kind = std::array{"sum", "mean", "prod", "min", "max"}[seed % 5];
    Tensor x = Benign(dice, shape, kind == "mean" ? DType::kF32 : RandomWideType(dice));
    if (seed % 7 == 0 && IsFloat(x.dtype()) && x.size() > 0)
      x.SetFromDouble(dice.Between(0, x.size() - 1), std::nan(""));
    ASSERT_TRUE(KernelAgrees(Op::kReduce, {{"kind", kind}, {"axes", axes}}, {x}, 1e-4))
        << "seed " << seed;
  }
}

TEST(Reduce, LongSumsKeepTheirAccuracy) {
  Dice dice(1);
  for (const Ints& shape : {Ints{400'000, 1}, {200'000, 3}}) {
    EXPECT_TRUE(KernelAgrees(Op::kReduce, {{"kind", "sum"}, {"axes", Ints{0}}},
                             {Benign(dice, shape, DType::kF32)}, 1e-6));
  }
}

TEST(Ordered, ScanSortAndArgReduceAgreeWithTiesAndNan) {
  for (int seed = 0; seed < 60; ++seed) {
    Dice dice(seed);
    const Ints shape = RandomShape(dice, 1);
    const int64_t axis = dice.Between(0, std::ssize(shape) - 1);
    Tensor x = Benign(dice, shape, RandomWideType(dice));
    for (int i = 0; i < 3 && IsFloat(x.dtype()); ++i)
      x.SetFromDouble(dice.Between(0, x.size() - 1), std::nan(""));
    const bool second = seed % 2 == 1;
    ASSERT_TRUE(KernelAgrees(Op::kScan, {{"kind", second ? "prod" : "sum"}, {"axis", axis}}, {x}))
        << "seed " << seed;
    ASSERT_TRUE(KernelAgrees(Op::kSort, {{"axis", axis}, {"descending", int64_t{second}}}, {x}))
        << "seed " << seed;
    ASSERT_TRUE(KernelAgrees(Op::kReduce,
                             {{"kind", second ? "argmax" : "argmin"}, {"axes", Ints{axis}}}, {x}))
        << "seed " << seed;
  }
}

TEST(Indexing, GatherAndScatterAgreeWithNegativeAndRepeatedIndices) {
  for (int seed = 0; seed < 100; ++seed) {
    Dice dice(seed);
    const Ints shape = RandomShape(dice, 1);
    const int64_t axis = dice.Between(0, std::ssize(shape) - 1);
    const Ints index_shape = std::vector<Ints>{{}, {0}, {7}, {3, 4}}[dice.Between(0, 3)];
    std::vector<Tensor> inputs = {dice.Random(shape, RandomWideType(dice))};
    for (int64_t i = axis, last = dice.Between(axis, std::ssize(shape) - 1); i <= last; ++i) {
      inputs.push_back(dice.Random(index_shape, DType::kI64));
      for (int64_t& index : inputs.back().values<int64_t>())
        index = dice.Between(-shape[i], shape[i] - 1);
    }
    ASSERT_TRUE(KernelAgrees(Op::kGather, {{"axis", axis}}, inputs)) << "seed " << seed;
    const Ints gathered = EvaluateOp(Op::kGather, {{"axis", axis}}, inputs)->shape();
    inputs.insert(inputs.begin() + 1, dice.Random(gathered, inputs[0].dtype()));
    const std::string combine = std::array{"replace", "add", "mul", "min", "max"}[seed % 5];
    ASSERT_TRUE(KernelAgrees(Op::kScatter, {{"axis", axis}, {"combine", combine}}, inputs))
        << "seed " << seed;
  }
}

TEST(Indexing, AnIndexOutOfRangeIsAnError) {
  const std::vector<Tensor> inputs = {Dice(1).Random({2, 5}),
                                      Tensor::Of<int64_t>({4}, {4, -5, -6, 5})};
  for (const absl::StatusOr<Tensor>& result :
       RunOnEachSubject(Op::kGather, {{"axis", int64_t{1}}}, inputs)) {
    // Only a kernel on the host can say which.
    EXPECT_THAT(result.status().message(),
                testing::MatchesRegex("(index -6|an index) is out of range for axis 1 of size 5; "
                                      "expected -5 to 4"));
  }
}

TEST(Copy, FollowsAnyStridesOnBothSides) {
  for (int seed = 0; seed < 100; ++seed) {
    Dice dice(seed);
    const Ints shape = seed % 2 == 0 ? RandomShape(dice, 0) : Ints{dice.OneOf({1, 3}), 33, 48};
    ASSERT_TRUE(CopyAgrees(dice.Random(shape, RandomWideType(dice)), seed));
  }
}

TEST(Fold, AddsOverlappingWindows) {
  Dice dice(1);
  const Attributes attributes = {{"axis", int64_t{1}},
                                 {"sizes", Shape{8, 7}},
                                 {"strides", Ints{2, 1}},
                                 {"dilations", Ints{1, 2}}};
  for (const DType dtype : {DType::kF32, DType::kI64}) {
    EXPECT_TRUE(KernelAgrees(Op::kFold, attributes, {dice.Random({2, 3, 5, 3, 2, 19}, dtype)}));
    EXPECT_TRUE(KernelAgrees(Op::kFold, attributes, {dice.Random({2, 3, 5, 3, 2}, dtype)}));
  }
}

TEST(Sizes, DimsAndIotaGiveTheirNumbers) {
  EXPECT_TRUE(KernelAgrees(Op::kDims, {{"values", Shape{3, -1, 7}}}, {}));
  EXPECT_TRUE(KernelAgrees(Op::kIota, {{"size", Shape{37}}}, {}));
}

}  // namespace
}  // namespace thimble
