#include <limits>
#include <set>

#include "gtest/gtest.h"
#include "ir/builder.h"
#include "ir/eval/evaluator.h"
#include "ir/rules/decompose.h"
#include "ir/rules/verify.h"
#include "ir/testing/random_graph.h"
#include "ir/testing/tensors.h"
#include "ir/text/text.h"

namespace thimble {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

Tensor Pair(float a, float b) { return Tensor::Of<float>({2}, {a, b}); }

TEST(AllClose, MeasuresAgainstTheLargestFiniteExpectedMagnitude) {
  EXPECT_TRUE(AllClose(Pair(-100, 0.5), Pair(-100, 0), 0.01));
  EXPECT_FALSE(AllClose(Pair(-100, 2), Pair(-100, 0), 0.01));
  EXPECT_FALSE(AllClose(Pair(kInfinity, 2), Pair(kInfinity, 1)));
  EXPECT_FALSE(AllClose(Pair(0, 1e-30f), Pair(0, 0)));
}

TEST(AllClose, NeedsNanAndInfinitiesToMatch) {
  EXPECT_TRUE(AllClose(Pair(kNan, kInfinity), Pair(kNan, kInfinity)));
  EXPECT_FALSE(AllClose(Pair(kNan, 1), Pair(1, 1)));
  EXPECT_FALSE(AllClose(Pair(1, 1), Pair(kNan, 1)));
  EXPECT_FALSE(AllClose(Pair(-kInfinity, 1), Pair(kInfinity, 1)));
}

TEST(AllClose, NeedsIntegersTypesShapesAndCountsToMatch) {
  constexpr int64_t kBig = int64_t{1} << 60;
  EXPECT_FALSE(AllClose(Tensor::Of<int64_t>({}, {kBig + 1}), Tensor::Of<int64_t>({}, {kBig}), 1));
  EXPECT_FALSE(AllClose(Pair(1, 2), Tensor::Of<double>({2}, {1, 2})));
  EXPECT_FALSE(AllClose(Pair(1, 2), Pair(1, 2).Reshaped({1, 2})));
  const std::vector<Tensor> two = {Pair(1, 2), Pair(3, 4)};
  EXPECT_TRUE(AllClose(two, two));
  EXPECT_FALSE(AllClose(two, std::vector<Tensor>{Pair(1, 2)}));
  EXPECT_FALSE(AllClose(two, std::vector<Tensor>{Pair(1, 2), Pair(3, 5)}));
}

TEST(RandomInputs, FollowGivenSizesAndMeetRequirements) {
  const absl::StatusOr<Graph> graph = ParseGraph("input %x: f32[a, b, c] require b == 2*c + 1");
  ASSERT_TRUE(graph.ok()) << graph.status();
  for (uint64_t seed = 0; seed < 10; ++seed) {
    const Ints shape = RandomInputs(*graph, seed, {{"a", 9}})[0].shape();
    EXPECT_EQ(shape, (Ints{9, 2 * shape[2] + 1, shape[2]}));
  }
}

TEST(RandomGraph, FollowsItsSeed) {
  EXPECT_EQ(PrintGraph(RandomGraph(1)), PrintGraph(RandomGraph(1)));
  EXPECT_NE(PrintGraph(RandomGraph(1)), PrintGraph(RandomGraph(2)));
}

TEST(RandomGraph, IsValidAndUsesEveryOpOfInference) {
  std::set<Op> ops;
  std::set<ScalarOp> scalar_ops;
  for (uint64_t seed = 0; seed < 1000; ++seed) {
    const Graph graph = RandomGraph(seed);
    ASSERT_EQ(Verify(graph), absl::OkStatus()) << "seed " << seed;
    for (const Node& node : graph.nodes()) {
      ops.insert(node.op);
      if (node.op == Op::kMap) scalar_ops.insert(node.attributes.GetProgram("program").code[0].op);
    }
  }
  // Training and swapping bring these three, and all that follow attention.
  ops.insert({Op::kAllReduce, Op::kSwapOut, Op::kSwapIn});
  // Control flow has a generator of its own.
  ops.insert({Op::kBind, Op::kIf, Op::kWhile, Op::kResult});
  EXPECT_EQ(ops.size(), static_cast<size_t>(Op::kAttention) + 1);
  EXPECT_EQ(std::ssize(scalar_ops), kScalarOpCount);
}

// The graph with its composites spelled out, and its sums and transcendental functions wrong by up
// to four units in the last place, as a kernel's might be.
Graph Perturbed(const Graph& graph) {
  Graph result;
  Builder b(result);
  std::vector<ValueId> mapped(graph.value_count());
  for (const auto& [name, x] : graph.inputs()) mapped[Index(x)] = b.Input(name, graph.type(x));
  for (Node node : graph.nodes()) {
    for (ValueId& input : node.inputs) input = mapped[Index(input)];
    ValueId y =
        IsComposite(node.op) ? Decompose(b, node) : b.Emit(node.op, node.inputs, node.attributes);
    const auto kind = node.attributes.Has("kind") ? node.attributes.GetString("kind") : "";
    const bool rounds = node.op == Op::kMap
                            ? node.attributes.GetProgram("program").code[0].op >= ScalarOp::kSqrt
                            : node.op >= Op::kReduce && kind != "min" && kind != "max";
    if (rounds && b.dtype(y) == DType::kF32) {
      const ValueId noise = b.Map(ScalarOp::kSin, {b.Mul(y, b.ScalarLike(y, 1e9))});
      const ValueId noisy = b.Add(y, b.Mul(y, b.Mul(noise, b.ScalarLike(y, 0x1p-21))));
      y = b.Select(b.Map(ScalarOp::kIsNan, {noisy}), y, noisy);
    }
    mapped[Index(node.output())] = y;
  }
  for (const auto& [name, x] : graph.outputs) b.Output(name, mapped[Index(x)]);
  EXPECT_EQ(b.status(), absl::OkStatus());
  return result;
}

TEST(RandomGraph, IsWellConditioned) {
  int changed = 0;
  for (uint64_t seed = 0; seed < 300; ++seed) {
    const Graph graph = RandomGraph(seed);
    const std::vector<Tensor> inputs = RandomInputs(graph, seed, {{"n", 1 + seed % 8}});
    const auto expected = Evaluate(graph, inputs);
    const auto actual = Evaluate(Perturbed(graph), inputs);
    ASSERT_TRUE(expected.ok() && actual.ok())
        << "seed " << seed << ": " << expected.status() << actual.status();
    EXPECT_TRUE(AllClose(*actual, *expected, 1e-5)) << "seed " << seed;
    if (!AllClose(*actual, *expected, 0)) ++changed;
  }
  EXPECT_GT(changed, 150);
}

}  // namespace
}  // namespace thimble
