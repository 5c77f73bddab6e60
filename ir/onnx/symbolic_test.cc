// Models with symbolic sizes: one graph must serve every size, or refuse it.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "ir/eval/evaluator.h"
#include "ir/onnx/test_models.h"

namespace thimble {
namespace {

// A model of x[n] whose `body` computes the i64 vector `s` from `n`, and whose output has that
// shape.
absl::StatusOr<Graph> ShapeFrom(std::string_view body) {
  return ImportText(17, absl::StrCat(R"((float[n] x) => (float[] y)
    <int64[1] three = {3}, int64[1] seven = {7}, float[1] third = {3}, float[1] half = {0.5},
     float[1] tenth = {0.1}> { n = Shape(x) )",
                                     body, " y = ConstantOfShape(s) }"));
}

void ExpectSize(std::string_view body, int64_t (*expected)(int64_t)) {
  const absl::StatusOr<Graph> graph = ShapeFrom(body);
  ASSERT_TRUE(graph.ok()) << body << graph.status();
  for (int64_t n = 0; n < 30; ++n) {
    const auto outputs = Evaluate(*graph, {Counting({n})});
    ASSERT_TRUE(outputs.ok()) << body << outputs.status();
    EXPECT_EQ(outputs->front().shape(), Ints{expected(n)}) << body << " at " << n;
  }
}

TEST(OnnxSymbolic, FollowsIntegerArithmetic) {
  ExpectSize("a = Mul(n, n)  b = Add(a, three)  s = Div(b, seven)",
             [](int64_t n) { return (n * n + 3) / 7; });
  // Division truncates, so it differs from a floor below zero.
  ExpectSize("a = Sub(n, seven)  b = Div(a, three)  s = Add(b, three)",
             [](int64_t n) { return (n - 7) / 3 + 3; });
  ExpectSize("a = Neg(n)  s = Mod(a, seven)", [](int64_t n) { return (7 - n % 7) % 7; });
  ExpectSize("a = Neg(n)  b = Mod<fmod = 1>(a, seven)  s = Abs(b)",
             [](int64_t n) { return n % 7; });
  ExpectSize("a = Equal(n, three)  b = Less(seven, n)  c = Or(a, b)  s = Where(c, n, seven)",
             [](int64_t n) { return n == 3 || n > 7 ? n : 7; });
  ExpectSize(
      "a = Concat<axis = 0>(n, three, n)  b = Cast<to = 6>(a)  c = ReduceProd(b)"
      "s = Cast<to = 7>(c)",
      [](int64_t n) { return 3 * n * n; });
}

TEST(OnnxSymbolic, FollowsFloatsWhereTheyAreExact) {
  ExpectSize("a = Cast<to = 1>(n)  b = Div(a, third)  c = Ceil(b)  s = Cast<to = 7>(c)",
             [](int64_t n) { return (n + 2) / 3; });
  ExpectSize("a = Cast<to = 1>(n)  b = Mul(a, half)  c = Add(b, half)  s = Cast<to = 7>(c)",
             [](int64_t n) { return (n + 1) / 2; });
  for (const std::string_view rounded :
       {"c = Mul(a, tenth)", "b = Div(a, third)  c = Mul(b, third)", "c = Sqrt(a)"}) {
    const auto graph =
        ShapeFrom(absl::StrCat("a = Cast<to = 1>(n) ", rounded, " s = Cast<to = 7>(c)"));
    EXPECT_TRUE(NeedsOf(graph.status()).value_or(ImportNeeds()).input_shapes) << rounded;
  }
}

TEST(OnnxSymbolic, RequiresThatASizeFitsTheFloatThatItPassesThrough) {
  const auto graph = ShapeFrom("a = Cast<to = 1>(n)  s = Cast<to = 7>(a)");
  ASSERT_TRUE(graph.ok()) << graph.status();
  EXPECT_TRUE(CheckRequirements(graph->requirements, {{"n", 1 << 20}}).ok());
  EXPECT_FALSE(CheckRequirements(graph->requirements, {{"n", (1 << 24) + 1}}).ok());
}

TEST(OnnxSymbolic, LeavesNoShapeArithmetic) {
  // How the TorchScript exporter spells x.view(b, -1, 2).expand(2, -1, -1, -1).
  const auto graph = ImportText(17, R"((float[b, n, 4] x) => (float[] y, int64 count)
    <int64 first = {0}, int64[1] axes = {0}, int64[2] rest = {-1, 2}, int64[4] to = {2, -1, -1, -1},
     int64 minus = {-1}, int64 one = {1}> {
      shape = Shape(x)
      batch = Gather(shape, first)
      vector = Unsqueeze(batch, axes)
      target = Concat<axis = 0>(vector, rest)
      pairs = Reshape(x, target)
      same = Equal(to, minus)
      sizes = Where(same, one, to)
      y = Expand(pairs, sizes)
      count = ReduceProd<keepdims = 0>(shape)
    })");
  ASSERT_TRUE(graph.ok()) << graph.status();
  EXPECT_EQ(graph->type(graph->outputs[0].value).ToString(), "f32[2, b, 2*n, 2]");
  for (const Node& node : graph->nodes()) {
    EXPECT_TRUE(node.op == Op::kReshape || node.op == Op::kBroadcast || node.op == Op::kDims)
        << Name(node.op);
  }
  EXPECT_EQ(Evaluate(*graph, {Counting({3, 5, 4})}).value()[1], I64({}, {60}));
}

TEST(OnnxSymbolic, SlicesAsTheStandardSays) {
  const auto clamp = [](int64_t at, int64_t n, int64_t low, int64_t high) {
    return std::min(std::max(at < 0 ? at + n : at, low), high);
  };
  const Ints bounds = {INT64_MIN + 1, -7, -2, -1, 0, 1, 2, 7, INT64_MAX};
  for (const int64_t start : bounds) {
    for (const int64_t end : bounds) {
      for (const int64_t step : {1, 3, -1, -2}) {
        const auto graph =
            ImportText(13, absl::StrCat("(float[n] x) => (float[] y) <int64[1] s = {", start,
                                        "}, int64[1] e = {", end, "}, int64[1] a = {0}, ",
                                        "int64[1] d = {", step, "}> { y = Slice(x, s, e, a, d) }"));
        for (const int64_t n : {1, 2, 5, 9}) {
          const int64_t last = step > 0 ? n : n - 1;
          const int64_t stop = clamp(end, n, step > 0 ? 0 : -1, last);
          std::vector<float> taken;
          for (int64_t i = clamp(start, n, 0, last); step > 0 ? i < stop : i > stop; i += step) {
            taken.push_back(static_cast<float>(i));
          }
          EXPECT_TRUE(Gives(graph, {Counting({n})}, {F32({std::ssize(taken)}, taken)}))
              << start << ":" << end << ":" << step << " of " << n;
        }
      }
    }
  }
}

TEST(OnnxSymbolic, RefusesASequenceLongerThanItsTableOfPositions) {
  const auto graph = ImportText(17, R"((float[n] x) => (float[n] y)
    <float[3] table = {10, 20, 30}, int64[1] zero = {0}> {
      n = Shape(x)
      positions = Slice(table, zero, n)
      [embed] y = Add(x, positions)
    })");
  ASSERT_TRUE(Gives(graph, {Counting({2})}, {F32({2}, {10, 21})}));
  EXPECT_TRUE(Says(Evaluate(*graph, {Counting({4})}).status(), {"'embed'", "n=4"}));
}

TEST(OnnxSymbolic, RefusesASizeThatWouldChangeAReshapesMeaning) {
  // With m = 0, the shape [m, -1] would mean [2, -1].
  const auto graph = ImportText(17, R"((float[2, 6] x, float[m] z) => (float[] y)
    <int64[1] rest = {-1}> { m = Shape(z)  s = Concat<axis = 0>(m, rest)  y = Reshape(x, s) })");
  ASSERT_TRUE(Gives(graph, {Counting({2, 6}), Counting({3})}, {Counting({3, 4})}));
  EXPECT_FALSE(Evaluate(*graph, {Counting({2, 6}), Counting({0})}).ok());
  EXPECT_FALSE(Evaluate(*graph, {Counting({2, 6}), Counting({5})}).ok());
}

TEST(OnnxSymbolic, BuildsACausalMaskOverACache) {
  const auto graph = ImportText(17, R"((float[past] cache, float[n] x) => (float[] y, int64[] at)
    <int64 one = {1}> {
      all = Concat<axis = 0>(cache, x)
      first = Size(cache)
      total = Size(all)
      at = Range(first, total, one)
      rows = Shape(x)
      columns = Shape(all)
      shape = Concat<axis = 0>(rows, columns)
      ones = ConstantOfShape<value = float[1] {1}>(shape)
      y = Trilu<upper = 0>(ones, first)
    })");
  EXPECT_TRUE(Gives(graph, {Counting({1}), Counting({2})},
                    {F32({2, 3}, {1, 1, 0, 1, 1, 1}), I64({2}, {1, 2})}));
  EXPECT_TRUE(Gives(graph, {Counting({0}), Counting({1})}, {F32({1, 1}, {1}), I64({1}, {0})}));
}

TEST(OnnxSymbolic, PoolsPadsAndResizesAnyLength) {
  const auto pool = ImportText(17, R"((float[1, 1, n] x) => (float[] y) {
    y = AveragePool<kernel_shape = [2], strides = [2], ceil_mode = 1>(x) })");
  EXPECT_TRUE(Gives(pool, {Counting({1, 1, 4})}, {F32({1, 1, 2}, {0.5, 2.5})}));
  EXPECT_TRUE(Gives(pool, {Counting({1, 1, 5})}, {F32({1, 1, 3}, {0.5, 2.5, 4})}));
  const auto pad = ImportText(17, R"((float[n] x) => (float[] y) <int64[2] pads = {3, 1}> {
    y = Pad<mode = "reflect">(x, pads) })");
  EXPECT_TRUE(Gives(pad, {Counting({3})}, {F32({7}, {1, 2, 1, 0, 1, 2, 1})}));
  EXPECT_TRUE(Gives(pad, {Counting({4})}, {F32({8}, {3, 2, 1, 0, 1, 2, 3, 2})}));
  const auto resize = ImportText(17, R"((float[n] x) => (float[] y) <float[1] scales = {2}> {
    y = Resize<mode = "linear">(x, , scales) })");
  EXPECT_TRUE(Gives(resize, {Counting({2})}, {F32({4}, {0, 0.25, 0.75, 1})}));
  EXPECT_TRUE(Gives(resize, {Counting({3})}, {F32({6}, {0, 0.25, 0.75, 1.25, 1.75, 2})}));
}

TEST(OnnxSymbolic, GivesUpOnExpressionsThatKeepDoubling) {
  std::string body = "v0 = Identity(n)";
  for (int i = 0; i < 60; ++i) {
    absl::StrAppend(&body, " a", i, " = Mul(v", i, ", v", i, ") b", i, " = Div(a", i, ", seven) v",
                    i + 1, " = Max(b", i, ", v", i, ")");
  }
  const auto graph = ShapeFrom(body + " s = Identity(v60)");
  EXPECT_TRUE(NeedsOf(graph.status()).value_or(ImportNeeds()).input_shapes);
}

}  // namespace
}  // namespace thimble
