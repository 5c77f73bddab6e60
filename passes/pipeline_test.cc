#include "passes/pipeline.h"

#include <algorithm>

#include "ir/builder.h"
#include "ir/eval/evaluator.h"
#include "ir/testing/random_graph.h"
#include "ir/testing/tensors.h"
#include "ir/text/text.h"
#include "passes/testing.h"
#include "passes/views.h"

namespace thimble {
namespace {

constexpr uint64_t kSeeds = 300;

// Odd seeds get a target that claims nothing.
FakeTarget TargetFor(uint64_t seed) {
  FakeTarget target;
  if (seed % 2 == 1) {
    target.declined = {Op::kConv, Op::kPool, Op::kSoftmax, Op::kNorm, Op::kAttention};
  }
  return target;
}

// Runs one pass on `graph`, and compares the result with what `original` computes.
testing::AssertionResult Agrees(const Graph& original, Graph& graph, const std::string& pass,
                                uint64_t seed) {
  const Graph before = graph;
  const std::vector<Tensor> inputs = RandomInputs(original, seed);
  const absl::Status status = RunPasses(graph, TargetFor(seed), {pass});
  const absl::StatusOr<std::vector<Tensor>> actual = status.ok() ? Evaluate(graph, inputs) : status;
  testing::AssertionResult result = actual.ok()
                                        ? AllClose(*actual, *Evaluate(original, inputs), 1e-4)
                                        : testing::AssertionFailure() << actual.status();
  if (result) return result;
  return result << "\nseed " << seed << ", before " << pass << ":\n"
                << PrintGraph(before) << "after:\n"
                << PrintGraph(graph);
}

TEST(Pipeline, EachPassAloneKeepsWhatRandomGraphsCompute) {
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    const Graph original = RandomGraph(seed);
    for (const Pass& pass : AllPasses()) {
      Graph graph = original;
      ASSERT_TRUE(Agrees(original, graph, std::string(pass.name), seed));
    }
  }
}

TEST(Pipeline, EachStageKeepsWhatRandomGraphsComputeAndTheLastIsLegal) {
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    const Graph original = RandomGraph(seed);
    Graph graph = original;
    for (const std::string& pass : DefaultPipeline()) {
      ASSERT_TRUE(Agrees(original, graph, pass, seed));
    }
    ASSERT_FALSE(Fires("legalize", PrintGraph(graph), TargetFor(seed))) << PrintGraph(graph);
  }
}

// The tensor that each name in `graph` stands for.
TensorMap NamedTensors(Graph graph, absl::Span<const Tensor> inputs) {
  graph.outputs.clear();
  Builder builder(graph);
  for (size_t i = 0, count = graph.value_count(); i < count; ++i) {
    const auto x = static_cast<ValueId>(i);
    for (const TensorName& name : graph.value(x).names) {
      builder.Output(name.name, name.perm.empty() ? x : builder.Transpose(x, name.perm));
    }
  }
  const std::vector<Tensor> values = *Evaluate(graph, inputs);
  TensorMap named;
  for (size_t i = 0; i < values.size(); ++i) named[graph.outputs[i].name] = values[i];
  return named;
}

TEST(Pipeline, NamesStandForTheSameTensorsAndStepsHaveOrigins) {
  size_t names = 0;
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    Graph graph = RandomGraph(seed);
    const std::vector<Tensor> inputs = RandomInputs(graph, seed);
    const TensorMap expected = NamedTensors(graph, inputs);
    ASSERT_EQ(Optimize(graph, TargetFor(seed)), absl::OkStatus());
    for (const auto& [name, tensor] : NamedTensors(graph, inputs)) {
      ASSERT_TRUE(AllClose(tensor, expected.at(name), 1e-4)) << name << "\n" << PrintGraph(graph);
      ++names;
    }
    for (const Node& node : graph.nodes()) {
      if (IsView(node.op) || graph.value(node.output()).is_constant) continue;
      ASSERT_FALSE(node.origins.empty()) << PrintGraph(graph);
    }
  }
  EXPECT_GT(names, 3 * kSeeds);
}

TEST(Pipeline, MakesOneStepOfEachLayerOfAResidualBlock) {
  const std::string window = " {strides=[1], dilations=[1], low=[1], high=[1], groups=1} ";
  EXPECT_EQ(
      After("all", "input %x: f32[n, 2, 5] %a = conv(%x, weight v f32[2, 2, 3] random(1))" +
                       window + R"(
      %b = mul(%a, weight s f32[1, 2, 1] random(2)) %c = add(%b, weight t f32[1, 2, 1] random(3))
      %d = max(%c, f32[] 0) %e = conv(%d, weight w f32[2, 2, 3] random(4)))" +
                       window + R"(
      %f = add(%x, %e) %y = max(%f, f32[] 0) output y %y)"),
      "transpose([max(add(conv([max(add(conv(transpose(x), c), c), 0)], c), transpose(x)), 0)])");
}

TEST(Pipeline, HandlesAVeryDeepGraph) {
  constexpr int kBlocks = 20'000;
  Graph graph;
  Builder builder(graph);
  ValueId x = builder.Input("x", {DType::kF32, {2, 3}});
  const ValueId half = builder.Scalar(DType::kF32, 0.5);
  for (int i = 0; i < kBlocks; ++i) {
    builder.SetOrigins({{"block" + std::to_string(i), "Block"}});
    x = builder.Transpose(builder.Transpose(x, {1, 0}), {1, 0});
    x = builder.Map(ScalarOp::kSin, {builder.Add(builder.Mul(x, half), x)});
  }
  builder.Output("y", x);
  ASSERT_EQ(Optimize(graph, FakeTarget()), absl::OkStatus());
  EXPECT_EQ(Count(graph, Op::kTranspose), 0);
  EXPECT_LE(Count(graph, Op::kMap), kBlocks / 5);
}

TEST(Pipeline, RunsEveryPassInTheOrderListed) {
  std::vector<std::string_view> first_runs;
  const std::vector<std::string> pipeline = DefaultPipeline();
  for (const std::string& name : pipeline) {
    if (std::ranges::count(first_runs, name) == 0) first_runs.emplace_back(name);
  }
  EXPECT_TRUE(std::ranges::equal(first_runs, AllPasses(), {}, {}, &Pass::name));
}

TEST(Pipeline, StopsAfterSomePasses) {
  Graph graph = Parse("input %x: f32[2] %a = pow(%x, f32[] 2) %y = exp(%a) output y %y");
  ASSERT_EQ(RunPasses(graph, FakeTarget(), {"simplify", "fuse-maps"}, {.stop_after = 1}),
            absl::OkStatus());
  EXPECT_EQ(Outline(graph), "exp(mul(x, x))");
}

TEST(Pipeline, ListsThePassesForAnUnknownNameAndRunsNone) {
  Graph graph = Parse("input %x: f32[2] %y = pow(%x, f32[] 2) output y %y");
  const absl::Status status = RunPasses(graph, FakeTarget(), {"simplify", "fuse"});
  EXPECT_TRUE(status.message().starts_with("there is no pass 'fuse'; the passes are dead-code, "));
  EXPECT_EQ(Outline(graph), "pow(x, 2)");
}

}  // namespace
}  // namespace thimble
