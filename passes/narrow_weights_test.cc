#include "passes/narrow_weights.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "ir/builder.h"
#include "ir/eval/evaluator.h"
#include "ir/random.h"
#include "ir/testing/tensors.h"
#include "passes/pipeline.h"
#include "passes/testing.h"

namespace thimble {
namespace {

FakeTarget NarrowTarget() {
  FakeTarget target;
  target.reads_narrow_weights = true;
  return target;
}

// The bytes of the constants that steps read.
int64_t StoredBytes(const Graph& graph) {
  int64_t bytes = 0;
  for (const Node& node : graph.nodes()) {
    for (const ValueId x : node.inputs) {
      if (graph.value(node.output()).is_constant || !graph.value(x).is_constant) continue;
      bytes += ByteSize(graph.type(x).dtype, ElementCount(graph.shape(x)).value());
    }
  }
  return bytes;
}

// The graph after the default pipeline, which must evaluate as before, and again when unfused.
Graph Narrowed(const Graph& original, const FakeTarget& target) {
  const std::vector<Tensor> inputs = RandomInputs(original, 1);
  const std::vector<Tensor> expected = Evaluate(original, inputs).value();
  Graph graph = original;
  EXPECT_EQ(RunPasses(graph, target, DefaultPipeline(), {.verify_each = true}), absl::OkStatus());
  EXPECT_TRUE(AllClose(Evaluate(graph, inputs).value(), expected, 1e-5));
  Graph plain = graph;
  EXPECT_EQ(RunPasses(plain, target, {"unfuse"}), absl::OkStatus());
  EXPECT_TRUE(AllClose(Evaluate(plain, inputs).value(), expected, 1e-5));
  return graph;
}

ValueId RandomWeight(Builder& b, DType type, Ints shape) {
  const size_t index = b.graph().value_count();
  return b.Const(
      Constant::Weight(absl::StrCat("w", index), RandomTensor(type, std::move(shape), index)));
}

// Weights of `shape`, with a scale and a zero point of the shape `table`.
ValueId Dequantised(Builder& b, DType type, const Ints& shape, const Ints& table) {
  const ValueId codes = b.Cast(RandomWeight(b, type, shape), DType::kF32);
  const ValueId centred = b.Sub(codes, b.Cast(RandomWeight(b, type, table), DType::kF32));
  return b.Mul(centred, RandomWeight(b, DType::kF32, table));
}

Graph ProductWith(absl::FunctionRef<ValueId(Builder&)> make) {
  Graph graph;
  Builder b(graph);
  const ValueId weights = make(b);
  b.Output("y", b.MatMul(b.Input("x", {DType::kF32, {2, b.shape(weights)[0]}}), weights));
  EXPECT_EQ(b.status(), absl::OkStatus());
  return graph;
}

int64_t BlockIn(const Graph& graph) {
  const Attributes& attributes = Find(graph, Op::kMatMul).attributes;
  return HasNarrowWeights(attributes) ? attributes.GetInt("block") : 0;
}

TEST(NarrowWeights, AProductReadsHalfFloatsAsTheyAre) {
  const char* text = R"(input %x: f32[n, 64] %w = cast<f32>(weight w f16[80, 64] random(1))
      %t = transpose(%w) {perm=[1, 0]} %y = matmul(%x, %t) output y %y)";
  EXPECT_EQ(After("all", text, NarrowTarget()), "matmul(x, c, c, c)");
  EXPECT_EQ(After("all", text), "matmul(x, transpose(cast(c)))");
}

TEST(NarrowWeights, SmallWeightsAreWidenedOnce) {
  EXPECT_FALSE(Fires("narrow-weights", R"(input %x: f32[n, 64]
      %w = cast<f32>(weight w f16[64, 64] random(1)) %y = matmul(%x, %w) output y %y)",
                     NarrowTarget()));
}

TEST(NarrowWeights, ACastToACompactTypeStaysInTwoSteps) {
  EXPECT_EQ(After("all", "input %x: u8[3] %f = cast<f32>(%x) %y = cast<u4>(%f) output y %y"),
            "[cast(cast(x))]");
}

TEST(NarrowWeights, BlocksAreFoundThroughViews) {
  const auto blocked = [](int64_t start) {
    return ProductWith([&](Builder& b) {
      const ValueId rows =
          b.Reshape(Dequantised(b, DType::kU4, {50, 4, 32}, {50, 4, 1}), {50, 128});
      return b.Transpose(b.SliceAxis(rows, 1, start, 90), {1, 0});
    });
  };
  EXPECT_EQ(BlockIn(Narrowed(blocked(0), NarrowTarget())), 32);
  EXPECT_EQ(BlockIn(Narrowed(blocked(16), NarrowTarget())), 16);
  EXPECT_EQ(BlockIn(Narrowed(blocked(3), NarrowTarget())), 0);
}

TEST(NarrowWeights, AZeroPointThatIsNoCodeIsSubtractedAtEachRun) {
  for (const auto& [zero, block] : {std::pair{3.0, 70}, {2.5, 0}, {-1.0, 0}, {256.0, 0}}) {
    const Graph graph = ProductWith([&](Builder& b) {
      const ValueId codes = b.Cast(RandomWeight(b, DType::kU8, {70, 70}), DType::kF32);
      return b.Sub(codes, b.ScalarLike(codes, zero));
    });
    EXPECT_EQ(BlockIn(Narrowed(graph, NarrowTarget())), block) << zero;
  }
}

TEST(NarrowWeights, RandomRecipesKeepTheirMeaningAndTheirSize) {
  int narrow = 0;
  for (int seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const Graph original = ProductWith([&](Builder& b) {
      const Ints shape = {6, 16, 48};
      Ints table = shape;
      for (int64_t& size : table) size = random.Int(0, 2) == 0 ? size : 1;
      table[1] = 1;
      const DType type = random.Pick({DType::kI8, DType::kU8, DType::kI4, DType::kU2});
      ValueId x = b.Transpose(Dequantised(b, type, shape, table),
                              random.Pick({Ints{0, 1, 2}, {0, 1, 2}, {1, 0, 2}, {2, 0, 1}}));
      const int64_t depth = random.Pick({96, 96, 48, 72, 288});
      x = b.Reshape(x, {depth, ElementCount(shape) / depth});
      if (random.Int(0, 3) == 0) x = b.SliceAxis(x, 0, depth - 1, depth, -1);
      return random.Int(0, 3) == 0 ? b.Transpose(x, {1, 0}) : x;
    });
    const Graph graph = Narrowed(original, seed % 4 == 0 ? FakeTarget() : NarrowTarget());
    EXPECT_LT(StoredBytes(graph), 2 * 6 * 16 * 48);
    narrow += BlockIn(graph) > 0 ? 1 : 0;
  }
  EXPECT_GE(narrow, 10);
}

TEST(NarrowWeights, ABatchNormGoesIntoTheScalesOfAFilter) {
  Graph graph;
  Builder b(graph);
  const ValueId x = b.Input("x", {DType::kF32, {1, 24, 3, 3}});
  const Window window = {{3, 3}, {1, 1}, {1, 1}, {0, 0}, {0, 0}};
  const ValueId y = b.Conv(x, Dequantised(b, DType::kI8, {20, 24, 3, 3}, {20, 1, 1, 1}), window);
  b.Output("y", b.Mul(y, RandomWeight(b, DType::kF32, {20, 1, 1})));
  const Node conv = Find(Narrowed(graph, NarrowTarget()), Op::kConv);
  EXPECT_TRUE(HasNarrowWeights(conv.attributes));
  EXPECT_FALSE(conv.attributes.Has("epilogue"));
}

TEST(NarrowWeights, AGatherWidensOnlyItsRows) {
  for (const auto& [type, bytes] : {std::pair{DType::kI8, 9500}, {DType::kI4, 5500}}) {
    Graph graph;
    Builder b(graph);
    const ValueId table = b.Reshape(Dequantised(b, type, {64, 2, 64}, {64, 2, 1}), {64, 128});
    b.Output("y", b.Gather(table, {b.Input("i", {DType::kI64, {3, Dim::Symbol("n")}})}, 0));
    const Graph narrowed = Narrowed(graph, FakeTarget());
    EXPECT_LT(StoredBytes(narrowed), bytes);
    EXPECT_FALSE(IsStatic(narrowed.shape(Find(narrowed, Op::kMap).output())));
  }
}

TEST(NarrowWeights, AnIntegerProductTakesTheScaleThatFollowsIt) {
  const auto after = [](const char* type, const char* scale) {
    return After("all", absl::StrCat("input %x: ", type, "[n, 3] input %s: f32", scale, R"(
        %w = cast<i32>(weight w i8[3, 2] [1, -2, 3, 127, -128, 6])
        %c = cast<i32>(%x) %a = sub(%c, i32[] 7) %p = matmul(%a, %w)
        %f = cast<f32>(%p) %y = mul(%f, %s) output y %y)"),
                 NarrowTarget());
  };
  EXPECT_EQ(after("u8", "[1, 2]"), "matmul([sub(cast(x), c)], c, s, c)");
  EXPECT_EQ(after("u8", "[n, 1]"), "[mul(matmul([sub(cast(x), c)], c, c, c), s)]");
  EXPECT_EQ(after("i16", "[1, 2]"), "[mul(cast(matmul([sub(cast(x), 7)], c)), s)]");
}

}  // namespace
}  // namespace thimble
