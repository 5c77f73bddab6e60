#include "ir/eval/evaluator.h"

#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "ir/builder.h"
#include "ir/io/file.h"
#include "ir/testing/tensors.h"
#include "ir/text/text.h"

namespace thimble {
namespace {

// `node` is the right-hand side of a statement of the text form.
absl::StatusOr<Tensor> Compute(std::string_view node) {
  const absl::StatusOr<Graph> graph = ParseGraph(absl::StrCat("%y = ", node, " output y %y"));
  if (!graph.ok()) return graph.status();
  return EvaluateConstant(*graph, graph->outputs[0].value);
}

struct Case {
  std::string_view node;
  std::string_view result;
  double tolerance = 0;
};

void Check(absl::Span<const Case> cases) {
  for (const auto& [node, result, tolerance] : cases) {
    const absl::StatusOr<Tensor> actual = Compute(node);
    const absl::StatusOr<Tensor> expected = Compute(absl::StrCat("constant {value=", result, "}"));
    ASSERT_TRUE(actual.ok() && expected.ok()) << node << actual.status() << expected.status();
    EXPECT_TRUE(AllClose(*actual, *expected, tolerance)) << node;
  }
}

testing::AssertionResult Says(const absl::Status& status, std::string_view words) {
  return testing::AssertionResult(absl::StrContains(status.message(), words)) << status;
}

TEST(Scalar, IntegersWrapAndNeverTrap) {
  Check({
      {"add(i8[2] [127, -128], i8[2] [1, -1])", "i8[2] [-128, 127]"},
      {"sub(u16[] 0, u16[] 1)", "u16[] 65535"},
      {"mul(u16[] 65535, u16[] 65535)", "u16[] 1"},
      {"mul(i64[] 3037000501, i64[] 3037000501)", "i64[] -9223372030635300615"},
      {"add(i64[] 9007199254740992, i64[] 1)", "i64[] 9007199254740993"},
      {"neg(i32[2] [-2147483648, 5])", "i32[2] [-2147483648, -5]"},
      {"neg(u8[] 1)", "u8[] 255"},
      {"abs(i8[3] [-128, -3, 3])", "i8[3] [-128, 3, 3]"},
      {"sign(i16[3] [-7, 0, 7])", "i16[3] [-1, 0, 1]"},
      {"sign(u64[] 18446744073709551615)", "u64[] 1"},
      {"div(i32[4] [7, -7, -7, 7], i32[4] [2, 2, -2, 0])", "i32[4] [3, -3, 3, 0]"},
      {"div(i64[] -9223372036854775808, i64[] -1)", "i64[] -9223372036854775808"},
      {"div(u64[] 18446744073709551615, u64[] 2)", "u64[] 9223372036854775807"},
      {"rem(i32[4] [7, -7, 7, 7], i32[4] [3, 3, -3, 0])", "i32[4] [1, -1, 1, 0]"},
      {"rem(i64[] -9223372036854775808, i64[] -1)", "i64[] 0"},
      {"pow(i32[7] [2, 1, -1, -1, 0, 0, -2], i32[7] [-1, -5, -3, -2, -1, 0, 3])",
       "i32[7] [0, 1, -1, 1, 0, 1, -8]"},
      {"pow(i64[] 3, i64[] 39)", "i64[] 4052555153018976267"},
      {"pow(u8[] 3, u8[] 255)", "u8[] 171"},
  });
}

TEST(Scalar, BitsAndShifts) {
  Check({
      {"not(bool[2] [true, false])", "bool[2] [false, true]"},
      {"not(u8[] 5)", "u8[] 250"},
      {"and(i8[] -4, i8[] 14)", "i8[] 12"},
      {"or(u32[] 12, u32[] 10)", "u32[] 14"},
      {"xor(bool[2] [true, false], bool[] true)", "bool[2] [false, true]"},
      {"shift_left(i8[] 3, i8[4] [1, 7, 8, -1])", "i8[4] [6, -128, 0, 0]"},
      {"shift_left(u64[] 1, u64[2] [63, 64])", "u64[2] [9223372036854775808, 0]"},
      {"shift_right(i32[] -9, i32[3] [1, 32, -1])", "i32[3] [-5, -1, -1]"},
      {"shift_right(u64[] 18446744073709551615, u64[2] [63, 64])", "u64[2] [1, 0]"},
  });
}

TEST(Scalar, ComparisonsKnowSignsAndNan) {
  Check({
      {"less(i8[2] [-1, 1], i8[2] [1, -1])", "bool[2] [true, false]"},
      {"less(u64[] 1, u64[] 18446744073709551615)", "bool[] true"},
      {"equal(i64[] 9007199254740993, i64[] 9007199254740992)", "bool[] false"},
      {"equal(f32[2] [nan, -0], f32[2] [nan, 0])", "bool[2] [false, true]"},
      {"less(f16[3] [1, 2, nan], f16[] 2)", "bool[3] [true, false, false]"},
      {"less_equal(f64[3] [2, 3, nan], f64[] 2)", "bool[3] [true, false, false]"},
      {"less_equal(i32[3] [-1, 0, 1], i32[] 0)", "bool[3] [true, true, false]"},
      {"min(f32[3] [nan, 1, 3], f32[3] [1, nan, 2])", "f32[3] [nan, nan, 2]"},
      {"max(f32[3] [nan, 1, 3], f32[3] [1, nan, 2])", "f32[3] [nan, nan, 3]"},
      {"min(i16[2] [-1, 5], i16[] 2)", "i16[2] [-1, 2]"},
      {"max(bool[2] [true, false], bool[] false)", "bool[2] [true, false]"},
      {"is_nan(bf16[2] [nan, inf])", "bool[2] [true, false]"},
      {"select(bool[2, 1] [true, false], i8[1, 2] [1, 2], i8[] -3)", "i8[2, 2] [1, 2, -3, -3]"},
  });
}

TEST(Scalar, CastsSaturateWrapAndRoundOnce) {
  Check({
      {"cast<i8>(f32[6] [1.9, -1.9, 200, -200, nan, inf])", "i8[6] [1, -1, 127, -128, 0, 127]"},
      {"cast<u8>(f16[3] [-1, 255.5, 300])", "u8[3] [0, 255, 255]"},
      {"cast<i64>(f64[2] [9223372036854775808, -1e30])",
       "i64[2] [9223372036854775807, -9223372036854775808]"},
      {"cast<u64>(f64[2] [1e19, 1e20])", "u64[2] [10000000000000000000, 18446744073709551615]"},
      {"cast<i8>(i32[2] [200, -129])", "i8[2] [-56, 127]"},
      {"cast<u64>(i8[] -1)", "u64[] 18446744073709551615"},
      {"cast<bool>(f32[4] [0, -0, 0.5, nan])", "bool[4] [false, false, true, true]"},
      {"cast<bool>(i32[] 256)", "bool[] true"},
      {"cast<f32>(bool[2] [true, false])", "f32[2] [1, 0]"},
      {"cast<f64>(u64[] 18446744073709551615)", "f64[] 18446744073709551616"},
      {"cast<f16>(f32[2] [2049, 1e6])", "f16[2] [2048, inf]"},
      {"cast<f32>(f64[] 1e300)", "f32[] inf"},
      // 2^60 + 2^36 + 1 lies just above a tie, which a double would round it onto.
      {"cast<f32>(i64[] -1152921573326323713)", "f32[] -1152921642045800448"},
  });
}

TEST(Scalar, FloatArithmetic) {
  Check({
      {"neg(f32[] 2)", "f32[] -2"},
      {"abs(f32[2] [-2, 2])", "f32[2] [2, 2]"},
      {"sign(f32[4] [-2, 0, inf, nan])", "f32[4] [-1, 0, 1, nan]"},
      {"div(f32[3] [1, -1, 0], f32[] 0)", "f32[3] [inf, -inf, nan]"},
      {"rem(f32[2] [5.5, -5.5], f32[] -2)", "f32[2] [1.5, -1.5]"},
      {"pow(f32[3] [-2, 4, -4], f32[3] [3, -0.5, 0.5])", "f32[3] [-8, 0.5, nan]"},
      {"floor(f32[2] [1.5, -1.5])", "f32[2] [1, -2]"},
      {"ceil(f32[2] [1.5, -1.5])", "f32[2] [2, -1]"},
      {"round(f32[4] [0.5, 1.5, -2.5, 2.6])", "f32[4] [0, 2, -2, 3]"},
      {"sigmoid(f32[2] [-1000, 1000])", "f32[2] [0, 1]"},
      {"map(f16[] 2048, f16[] 1) {program=add(add($0, $1), $1)}", "f16[] 2048"},
      {"map(f32[] 16777216, f32[] 1) {program=sub(add($0, $1), $0)}", "f32[] 0"},
      {"map(f32[2] [2, 3], f32[] 1) {program=$t = add($0, $1); mul($t, $t)}", "f32[2] [9, 16]"},
  });
}

TEST(Scalar, Functions) {
  Check({
      {"sqrt(f64[] 0.75)", "f64[] 0.866025403784", 1e-11},
      {"exp(f64[] 0.75)", "f64[] 2.11700001661", 1e-11},
      {"expm1(f64[] 0.75)", "f64[] 1.11700001661", 1e-11},
      {"log(f64[] 0.75)", "f64[] -0.287682072452", 1e-11},
      {"log1p(f64[] 0.75)", "f64[] 0.559615787935", 1e-11},
      {"sin(f64[] 0.75)", "f64[] 0.681638760023", 1e-11},
      {"cos(f64[] 0.75)", "f64[] 0.731688868874", 1e-11},
      {"tan(f64[] 0.75)", "f64[] 0.931596459944", 1e-11},
      {"asin(f64[] 0.75)", "f64[] 0.848062078981", 1e-11},
      {"acos(f64[] 0.75)", "f64[] 0.722734247813", 1e-11},
      {"atan(f64[] 0.75)", "f64[] 0.643501108793", 1e-11},
      {"sinh(f64[] 0.75)", "f64[] 0.822316731936", 1e-11},
      {"cosh(f64[] 0.75)", "f64[] 1.29468328468", 1e-11},
      {"tanh(f64[] 0.75)", "f64[] 0.635148952387", 1e-11},
      {"asinh(f64[] 0.75)", "f64[] 0.69314718056", 1e-11},
      {"acosh(f64[] 1.5)", "f64[] 0.962423650119", 1e-11},
      {"atanh(f64[] 0.75)", "f64[] 0.972955074528", 1e-11},
      {"erf(f64[] 0.75)", "f64[] 0.711155633654", 1e-11},
      {"sigmoid(f64[] 0.75)", "f64[] 0.679178699175", 1e-11},
      {"gelu(f64[] 0.75)", "f64[] 0.580029485717", 1e-11},
      {"gelu_tanh(f64[] 0.75)", "f64[] 0.579960555166", 1e-11},
  });
}

TEST(Movement, PutsEachElementInItsPlace) {
  Check({
      {"dims {values=[4, -1]}", "i64[2] [4, -1]"},
      {"iota {size=[3]}", "i64[3] [0, 1, 2]"},
      {"reshape(u8[2, 2] [1, 2, 3, 4]) {shape=[4]}", "u8[4] [1, 2, 3, 4]"},
      {"transpose(i16[2, 1, 3] [1, 2, 3, 4, 5, 6]) {perm=[2, 0, 1]}",
       "i16[3, 2, 1] [1, 4, 2, 5, 3, 6]"},
      {"broadcast(f64[2, 1] [1, 2]) {shape=[2, 2]}", "f64[2, 2] [1, 1, 2, 2]"},
      {"broadcast(bool[] true) {shape=[1, 0]}", "bool[1, 0] []"},
      {"slice(i32[2, 3] [1, 2, 3, 4, 5, 6]) {starts=[1, 0], sizes=[2, 2], steps=[-1, 2]}",
       "i32[2, 2] [4, 6, 1, 3]"},
      {"slice(i32[2, 2] [1, 2, 3, 4]) {starts=[1, 0], sizes=[1, 2], steps=[9223372036854775807, "
       "1]}",
       "i32[1, 2] [3, 4]"},
      {"pad(u8[1, 2] [1, 2], u8[] 9) {low=[1, 0], high=[0, 1]}", "u8[2, 3] [9, 9, 9, 1, 2, 9]"},
      {"pad(f32[0] [], f32[] 7) {low=[1], high=[1]}", "f32[2] [7, 7]"},
      {"concat(i8[2, 1] [1, 2], i8[2, 0] [], i8[2, 2] [3, 4, 5, 6]) {axis=1}",
       "i8[2, 3] [1, 3, 4, 2, 5, 6]"},
      {"unfold(i8[6] [0, 1, 2, 3, 4, 5]) {axis=0, window=[2], strides=[2], dilations=[3]}",
       "i8[2, 2] [0, 3, 2, 5]"},
      {"unfold(i8[2, 3] [1, 2, 3, 4, 5, 6]) {axis=0, window=[2, 2], strides=[1, 1], dilations=[1, "
       "1]}",
       "i8[1, 2, 2, 2] [1, 2, 4, 5, 2, 3, 5, 6]"},
      {"fold(f32[2, 3] [1, 2, 3, 4, 5, 6]) {axis=0, sizes=[6], strides=[2], dilations=[1]}",
       "f32[6] [1, 2, 7, 5, 6, 0]"},
  });
}

TEST(Movement, HandlesRowsLongerThanItsBlocks) {
  const Tensor x = RandomTensor(DType::kF32, {150, 301}, 1);
  const Tensor scale = RandomTensor(DType::kF32, {1, 301}, 2);
  const Tensor turned = *EvaluateOp(Op::kTranspose, {{"perm", Ints{1, 0}}}, {x});
  const ScalarProgram mul = ScalarProgram::Of(ScalarOp::kMul, DType::kF32);
  const Tensor scaled = *EvaluateOp(Op::kMap, {{"program", mul}}, {x, scale});
  for (int64_t i = 0; i < x.size(); ++i) {
    const float element = x.values<float>()[i];
    ASSERT_EQ(turned.values<float>()[i % 301 * 150 + i / 301], element);
    ASSERT_EQ(scaled.values<float>()[i], element * scale.values<float>()[i % 301]);
  }
}

TEST(Indexing, GathersAndScattersInOrder) {
  Check({
      {"gather(i8[2, 3] [1, 2, 3, 4, 5, 6], i64[2] [-1, 0]) {axis=1}", "i8[2, 2] [3, 1, 6, 4]"},
      {"gather(i8[2, 3] [1, 2, 3, 4, 5, 6], i64[] 1) {axis=0}", "i8[3] [4, 5, 6]"},
      {"gather(i8[2, 3] [1, 2, 3, 4, 5, 6], i64[2] [1, 0], i64[2] [0, -2]) {axis=0}",
       "i8[2] [4, 2]"},
      {"gather(f32[0, 2] [], i64[0] []) {axis=0}", "f32[0, 2] []"},
      {"scatter(i8[3] 9, i8[3] [1, 2, 3], i64[3] [0, 2, -3]) {axis=0, combine=replace}",
       "i8[3] [3, 9, 2]"},
      {"scatter(i8[2, 2] 10, i8[2, 2] [1, 2, 3, 4], i64[2] 1) {axis=1, combine=add}",
       "i8[2, 2] [10, 13, 10, 17]"},
      {"scatter(f16[1] 2048, f16[2] 1, i64[2] 0) {axis=0, combine=add}", "f16[1] 2050"},
      {"scatter(f32[2] 2, f32[2] [3, 4], i64[2] 0) {axis=0, combine=mul}", "f32[2] [24, 2]"},
      {"scatter(f32[2] 2, f32[2] [nan, 1], i64[2] [0, 1]) {axis=0, combine=min}",
       "f32[2] [nan, 1]"},
      {"scatter(bool[2] false, bool[] true, i64[] 1) {axis=0, combine=max}",
       "bool[2] [false, true]"},
  });
}

TEST(Indexing, AnIndexOutOfRangeNamesTheNode) {
  EXPECT_TRUE(Says(Compute("gather(f32[2, 3] 0, i64[] 3) {axis=1} from [lookup Gather]").status(),
                   "node 'lookup' (Gather): gather: index 3 is out of range for axis 1 of size 3"));
  EXPECT_TRUE(Says(Compute("gather(f32[0, 3] [], i64[] -4) {axis=1}").status(), "index -4"));
  EXPECT_TRUE(Says(Compute("scatter(f32[0] [], f32[] 1, i64[] 0) {axis=0, combine=add}").status(),
                   "of size 0"));
}

TEST(Reductions, Reduce) {
  Check({
      {"reduce(i8[2, 2, 2] [1, 2, 3, 4, 5, 6, 7, 127]) {kind=sum, axes=[0, 2]}",
       "i8[1, 2, 1] [14, -115]"},
      {"reduce(f32[3] [1e8, 1, -1e8]) {kind=sum, axes=[0]}", "f32[1] 1"},
      {"reduce(f32[2, 2] [1, 2, 4, 8]) {kind=mean, axes=[0]}", "f32[1, 2] [2.5, 5]"},
      {"reduce(f32[2] [1, 2]) {kind=mean, axes=[]}", "f32[2] [1, 2]"},
      {"reduce(i32[3] [2, -3, 4]) {kind=prod, axes=[0]}", "i32[1] -24"},
      {"reduce(f32[2, 2] [nan, 1, -3, -2]) {kind=max, axes=[1]}", "f32[2, 1] [nan, -2]"},
      {"reduce(u8[2] [200, 100]) {kind=min, axes=[0]}", "u8[1] 100"},
      {"reduce(f32[2, 3] [1, 5, 5, 9, nan, nan]) {kind=argmax, axes=[1]}", "i64[2, 1] [1, 1]"},
      {"reduce(i8[3, 2] [3, 0, -1, 0, -1, 1]) {kind=argmin, axes=[0]}", "i64[1, 2] [1, 0]"},
  });
}

TEST(Reductions, OverNothingGiveTheIdentity) {
  Check({
      {"reduce(f32[0] []) {kind=sum, axes=[0]}", "f32[1] 0"},
      {"reduce(f32[0] []) {kind=mean, axes=[0]}", "f32[1] nan"},
      {"reduce(u8[2, 0] []) {kind=prod, axes=[1]}", "u8[2, 1] 1"},
      {"reduce(f16[0] []) {kind=max, axes=[0]}", "f16[1] -inf"},
      {"reduce(i16[0] []) {kind=max, axes=[0]}", "i16[1] -32768"},
      {"reduce(u32[0] []) {kind=min, axes=[0]}", "u32[1] 4294967295"},
      {"reduce(bool[0] []) {kind=max, axes=[0]}", "bool[1] false"},
      {"reduce(bool[0] []) {kind=min, axes=[0]}", "bool[1] true"},
      {"matmul(f32[1, 0] [], f32[0, 2] [])", "f32[1, 2] 0"},
      {"attention(f32[1, 1, 1, 1] 1, f32[1, 0, 1, 1] [], f32[1, 0, 1, 1] []) {scale=1}",
       "f32[1, 1, 1, 1] 0"},
  });
}

TEST(Reductions, ScanAndSort) {
  Check({
      {"scan(i32[2, 2] [1, 2, 3, 4]) {kind=prod, axis=0}", "i32[2, 2] [1, 2, 3, 8]"},
      {"scan(f16[3] [2048, 1, 1]) {kind=sum, axis=0}", "f16[3] [2048, 2048, 2050]"},
      {"sort(f32[5] [nan, 2, inf, 2, nan]) {axis=0}", "i64[5] [1, 3, 2, 0, 4]"},
      {"sort(f32[5] [nan, 2, inf, 2, nan]) {axis=0, descending=1}", "i64[5] [0, 4, 2, 1, 3]"},
      {"sort(i8[3, 2] [3, -1, 1, 0, 2, -2]) {axis=0}", "i64[3, 2] [1, 2, 2, 0, 0, 1]"},
  });
}

TEST(Contractions, MatMul) {
  Check({
      {"matmul(f32[2, 2] [1, 2, 3, 4], f32[2, 3] [1, 0, 2, 0, 1, 3])",
       "f32[2, 3] [1, 2, 8, 3, 4, 18]"},
      {"matmul(i8[2, 1, 2] [1, 2, -100, -100], i8[2, 1] [1, 1])", "i8[2, 1, 1] [3, 56]"},
      {"matmul(i32[2, 1, 1, 1] [2, 3], i32[1, 2, 1, 1] [5, 7])",
       "i32[2, 2, 1, 1] [10, 14, 15, 21]"},
      {"matmul(i64[1, 1] 9007199254740993, i64[1, 1] -1)", "i64[1, 1] -9007199254740993"},
      {"matmul(f32[2, 1] [1, 2], f32[1, 1] 3, f32[] 4) {epilogue=sub($1, $0)}",
       "f32[2, 1] [1, -2]"},
  });
}

TEST(Composites, ConvAndPool) {
  Check({
      {"conv(f32[1, 1, 4] [1, 2, 3, 4], f32[1, 1, 2] [10, 1]) "
       "{strides=[2], dilations=[2], low=[1], high=[0], groups=1}",
       "f32[1, 1, 2] [2, 24]"},
      {"conv(f32[1, 2, 2] [1, 2, 3, 4], f32[4, 1, 2] [1, 0, 0, 1, 1, 1, 1, -1]) "
       "{strides=[1], dilations=[1], low=[0], high=[0], groups=2, channels_last=1}",
       "f32[1, 1, 4] [1, 3, 6, -2]"},
      {"conv(f32[1, 2, 1, 2] [1, 2, 3, 4], f32[1, 2, 1, 1] [10, 1]) "
       "{strides=[1, 1], dilations=[1, 1], low=[0, 0], high=[1, 0], groups=1}",
       "f32[1, 1, 2, 2] [13, 24, 0, 0]"},
      {"pool(f32[1, 1, 3] [-1, -2, nan]) {kind=max, window=[2], strides=[1], dilations=[1], "
       "low=[2], high=[0]}",
       "f32[1, 1, 4] [-inf, -1, -1, nan]"},
      {"pool(f32[1, 2, 2] [1, 2, 3, 4]) "
       "{kind=sum, window=[2], strides=[1], dilations=[1], low=[0], high=[1], channels_last=1}",
       "f32[1, 2, 2] [4, 6, 3, 4]"},
  });
}

TEST(Composites, SoftmaxNormAndAttention) {
  // 1.0986123 is log(3).
  Check({
      {"softmax(f32[3, 2] [0, 1.0986123, 1000, 1000, -inf, -inf])",
       "f32[3, 2] [0.25, 0.75, 0.5, 0.5, nan, nan]", 1e-6},
      {"norm(f32[2] [1, 7]) {epsilon=7, center=1}", "f32[2] [-0.75, 0.75]"},
      {"norm(f32[2] [1, 7]) {epsilon=39}", "f32[2] [0.125, 0.875]"},
      {"attention(f32[1, 1, 2, 1] [0, 2], f32[1, 2, 1, 1] [0, 1.0986123], f32[1, 2, 1, 1] [4, 8]) "
       "{scale=0.5}",
       "f32[1, 1, 2, 1] [6, 7]", 1e-6},
      {"attention(f32[1, 1, 4, 1] 0, f32[1, 1, 2, 1] 0, f32[1, 1, 2, 1] [4, 8]) {scale=1}",
       "f32[1, 1, 4, 1] [4, 4, 8, 8]"},
      {"attention(f32[1, 2, 1, 1] 0, f32[1, 2, 1, 1] 0, f32[1, 2, 1, 1] [4, 8], "
       "f32[1, 1, 2, 2] [-inf, -inf, -inf, 0]) {scale=1}",
       "f32[1, 2, 1, 1] [nan, 8]"},
      {"attention(f32[1, 2, 1, 1] 0, f32[1, 2, 1, 1] 0, f32[1, 2, 1, 1] [4, 8], "
       "f32[1, 1, 2, 2] [-inf, -inf, -inf, 0]) {scale=1, zero_nans=1}",
       "f32[1, 2, 1, 1] [0, 8]"},
  });
}

TEST(Evaluate, BindsSymbolsAndChecksTheRangesThatTheyLeftOpen) {
  const absl::StatusOr<Graph> graph = ParseGraph(R"(
      input %x: i64[n]
      require min(n, 4) == n
      %size = dims {values=[2*n]}
      %last = slice(%x) {starts=[n - 2], sizes=[2], steps=[1]} from [tail Slice]
      output size %size  output last %last  output x %x  output twice %last)");
  ASSERT_TRUE(graph.ok()) << graph.status();
  const Tensor x = Tensor::Of<int64_t>({3}, {7, 8, 9});
  const Tensor last = Tensor::Of<int64_t>({2}, {8, 9});
  EXPECT_TRUE(AllClose(*Evaluate(*graph, {x}), {Tensor::Of<int64_t>({1}, {6}), last, x, last}));
  const auto fault = [&](int64_t n) {
    return Evaluate(*graph, {RandomTensor(DType::kI64, {n}, 1)}).status();
  };
  EXPECT_TRUE(Says(fault(1), "node 'tail' (Slice): slice(i64[1]): position -1 is outside"));
  EXPECT_TRUE(Says(fault(5), "n=5"));
  EXPECT_FALSE(EvaluateConstant(*graph, graph->outputs[0].value).ok());
  EXPECT_TRUE(
      Says(EvaluateOp(Op::kIota, {{"size", Shape{Dim::Symbol("n")}}}, {}).status(), "symbol"));
}

TEST(ReadConstant, RunsAndRecordsJustTheRecipe) {
  absl::StatusOr<Graph> graph = ParseGraph(R"(
      input %x: f32[]
      %other = add(%x, weight unread f32[] 1)
      %sum = add(weight a f32[] 2, f32[] 3) after [%other]
      %y = mul(%sum, weight b f32[] 4)
      output y %y)");
  ASSERT_TRUE(graph.ok()) << graph.status();
  EXPECT_TRUE(
      AllClose(*ReadConstant(*graph, graph->outputs[0].value), Tensor::Scalar(DType::kF32, 20)));
  EXPECT_EQ(graph->weights_read, (std::set<std::string>{"a", "b"}));
}

TEST(EvaluateConstant, ReadsSourcesAndReportsShortOnes) {
  const auto source = MemorySource("bytes", "\x01\x02\x03");
  Graph graph;
  Builder b(graph);
  const ValueId whole = b.Const(Constant::Weight("whole", DType::kU8, {2}, source, 1));
  const ValueId cut = b.Const(Constant::Weight("cut", DType::kU8, {2}, source, 2));
  EXPECT_TRUE(AllClose(*EvaluateConstant(graph, whole), Tensor::Of<uint8_t>({2}, {2, 3})));
  EXPECT_TRUE(Says(EvaluateConstant(graph, cut).status(), "weight 'cut'"));
}

TEST(EvaluateConstant, FollowsALongChainWithoutRecursion) {
  Graph graph;
  Builder b(graph);
  const ValueId one = b.Scalar(DType::kI32, 1);
  ValueId sum = one;
  for (int i = 1; i < 20000; ++i) sum = b.Add(sum, one);
  EXPECT_TRUE(AllClose(*EvaluateConstant(graph, sum), Tensor::Scalar(DType::kI32, 20000)));
}

}  // namespace
}  // namespace thimble
