#include "passes/memory/split/split.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "ir/builder.h"
#include "ir/eval/evaluator.h"
#include "ir/random.h"
#include "ir/rules/verify.h"
#include "ir/testing/random_graph.h"
#include "ir/testing/tensors.h"
#include "ir/text/text.h"
#include "passes/lower/lower.h"
#include "passes/pipeline.h"
#include "passes/testing.h"

namespace thimble {
namespace {

// Reads any strides, and packs the weights of a matmul in panels of four columns.
struct PanelTarget : FakeTarget {
  absl::StatusOr<KernelChoice> ChooseKernel(const Graph& graph, const Node& node) const override {
    KernelChoice choice = {std::string(Name(node.op))};
    choice.inputs.resize(node.inputs.size(), {Access::kStrided});
    if (node.op == Op::kMatMul && graph.value(node.inputs[1]).is_constant) {
      choice.inputs[1].packing = {"panels"};
    }
    return choice;
  }
  int64_t PackedSize(const Packing&, DType dtype, const Ints& shape) const override {
    return ByteSize(dtype, ElementCount(shape));
  }
  PackingCuts CutsOf(const Packing& packing, const Ints& shape) const override {
    return {packing, {{std::ssize(shape) - 1, 4}}};
  }
};

testing::AssertionResult Agree(const Graph& split, const Graph& whole, const DimValues& dims) {
  const std::vector<Tensor> inputs = RandomInputs(whole, 1, dims);
  const absl::StatusOr<std::vector<Tensor>> expected = Evaluate(whole, inputs);
  const absl::StatusOr<std::vector<Tensor>> actual = Evaluate(split, inputs);
  for (const absl::Status& status : {Verify(split), expected.status(), actual.status()}) {
    if (!status.ok()) return testing::AssertionFailure() << status << "\n" << PrintGraph(split);
  }
  testing::AssertionResult result = AllClose(*actual, *expected, 1e-4);
  return result ? result : result << "\n" << PrintGraph(whole) << "\n" << PrintGraph(split);
}

// Checks that it fires, holds the limit, and keeps the results at the bounds.
Graph Split(std::string_view text, int64_t limit, const DimValues& bounds = {}) {
  const Graph whole = Parse(text);
  Graph split = whole;
  const absl::StatusOr<bool> changed = SplitLargeSteps(split, PanelTarget(), bounds, limit);
  CHECK_OK(changed);
  EXPECT_TRUE(*changed);
  EXPECT_LE(LargestStepBytes(split, bounds), limit) << PrintGraph(split);
  EXPECT_TRUE(Agree(split, whole, bounds));
  return split;
}

// The most bytes of temporary buffers that the lowered graph holds at once.
int64_t PeakBytes(const Graph& graph, const DimValues& bounds = {}) {
  const absl::StatusOr<Plan> plan = Lower(graph, PanelTarget());
  CHECK_OK(plan);
  std::vector<int64_t> live(plan->steps.size() + 1);
  for (const Buffer& buffer : plan->buffers) {
    if (buffer.kind != Buffer::Kind::kTemporary) continue;
    for (int i = buffer.first_step; i <= buffer.last_step; ++i) {
      live[i] += buffer.bytes.Substitute(bounds).value();
    }
  }
  return std::ranges::max(live);
}

int64_t Flops(const Graph& graph) {
  Dim flops = 0;
  for (const Node& node : graph.nodes()) flops = flops + FlopCount(graph, node);
  return flops.value();
}

std::string Conv(std::string_view result, std::string_view x, std::string_view filters,
                 int padding = 1) {
  const std::string pads = absl::StrCat("[", padding, ", ", padding, "]");
  return absl::StrCat(result, " = conv(", x, ", ", filters, ") {strides=[1, 1], dilations=[1, 1], ",
                      "low=", pads, ", high=", pads, ", groups=1, channels_last=1}\n");
}

TEST(LargestStepBytes, CountsWhatLiesBehindViewsButNoPortsAndNoTables) {
  const Graph graph = Parse(R"(
    input %ids: i64[n]
    %rows = gather(weight "table" f32[1000, 8] 0, %ids) {axis=0}
    %half = slice(%rows) {starts=[0, 0], sizes=[n, 4], steps=[1, 1]}
    %twice = add(%half, %half)
    %y = neg(%twice)
    output y %y)");
  EXPECT_EQ(LargestStepBytes(graph, {{"n", 10}}), (10 * 8 + 10 * 4) * 4);
}

TEST(SplitLargeSteps, AProjectionGoesByPanelsStraightIntoTheOutput) {
  const Graph graph = Split(R"(
    input %x: f32[8, 16]
    %y = matmul(%x, weight "w" f32[16, 203] random(1), weight "b" f32[1, 203] random(2))
         {epilogue=add($0, $1)} from ["head" Gemm] names ["logits"]
    output y %y)",
                            4096);
  EXPECT_GT(Count(graph, Op::kMatMul), 4);
  EXPECT_EQ(Count(graph, Op::kSlice), 0);
  const Node& first = Find(graph, Op::kMatMul);
  EXPECT_TRUE(graph.value(first.inputs[1]).is_constant);
  EXPECT_EQ(graph.shape(first.output())[1].value() % 4, 0);
  EXPECT_EQ(OriginsOf(first), "head");
  EXPECT_EQ(graph.value(graph.outputs[0].value).names[0].name, "logits");
  EXPECT_EQ(PeakBytes(graph), ElementCount(graph.shape(first.output())).value() * 4);
}

TEST(SplitLargeSteps, RowsAndThenColumnsShareOneCopyOfTheWeights) {
  const Graph graph = Split(R"(
    input %x: f32[n, 32]
    %a = neg(%x)
    %b = matmul(%a, weight "w" f32[32, 64] random(1))
    %y = softmax(%b)
    output y %y)",
                            4096, {{"n", 101}});
  EXPECT_EQ(Lower(graph, PanelTarget())->weight_bytes, 32 * 64 * 4);
}

TEST(SplitLargeSteps, AConvolutionWithLargeFiltersGoesByChannels) {
  const Graph graph =
      Split("input %x: f32[1, 3, 3, 16]" +
                Conv("%y", "%x", R"(weight "w" f32[32, 16, 3, 3] random(1))") + "output y %y",
            4096);
  EXPECT_EQ(Find(graph, Op::kConcat).attributes.GetInt("axis"), 3);
}

TEST(SplitLargeSteps, BandsFlowDownAChainAndNothingIsComputedTwice) {
  const std::string text =
      "input %x: f32[1, 192, 8, 1] %w = constant {value=weight \"w\" f32[8, 8, 3, 3] random(1)}" +
      Conv("%a", "%x", "f32[8, 1, 3, 3] random(2)") + Conv("%b", "%a", "f32[1, 8, 1, 1] 0.1", 0) +
      Conv("%c", "%b", "f32[1, 1, 3, 3] random(3)") + Conv("%d", "%c", "f32[8, 1, 1, 1] 0.5", 0) +
      "%e = add(%a, %d)" + Conv("%f", "%e", "%w") + R"(
      %y = pool(%f) {kind=max, window=[3, 3], strides=[2, 2], dilations=[1, 1], low=[1, 1],
                     high=[1, 1], channels_last=1}
      output y %y)";
  const Graph graph = Split(text, 12 << 10);
  EXPECT_EQ(Flops(graph), Flops(Parse(text)));
  constexpr int64_t kImageBytes = 192 * 8 * 8 * 4;
  EXPECT_GE(PeakBytes(Parse(text)), 2 * kImageBytes);
  EXPECT_LE(PeakBytes(graph), kImageBytes / 2);
}

TEST(SplitLargeSteps, AttentionGoesByQueriesOrByGroupsOfHeads) {
  const auto first_part = [](int queries, int keys) {
    const Graph graph =
        Split(absl::StrCat("input %a: f32[1, ", queries, ", 8, 4] input %b: f32[1, ", keys,
                           ", 4, 4] input %mask: f32[1, 1, ", queries, ", ", keys, R"(]
      %q = neg(%a) %k = neg(%b) %v = abs(%b)
      %y = attention(%q, %k, %v, %mask) {scale=0.5}
      output y %y)"),
              4096);
    return Evaluate(graph.shape(Find(graph, Op::kAttention).output()), {});
  };
  EXPECT_LT(first_part(64, 4)[1], 64);
  EXPECT_EQ(first_part(2, 64), (Ints{1, 2, 2, 4}));
}

TEST(SplitLargeSteps, TrainingGoesByBatchAndAddsUpItsSums) {
  const std::string window =
      "strides=[1, 1], dilations=[1, 1], low=[1, 1], high=[1, 1], groups=1, channels_last=1}";
  const std::string text =
      "input %x: f32[n, 4, 4, 4] input %w: f32[4, 4, 3, 3] %a = abs(%x)" + Conv("%b", "%a", "%w") +
      R"(%mean = reduce(%b) {kind=mean, axes=[0, 1, 2]}
      %dy = sub(%b, %mean) role gradient
      %dw = conv_filter_grad(%a, %dy) {window=[3, 3], )" +
      window + " role gradient %dx = conv_input_grad(%dy, %w) {sizes=[4, 4], " + window + R"(
      %top = map_reduce(%dx, %a) {program=mul($0, $1), kind=max, axes=[0, 1, 2]}
      %next = sub(%w, %dw) role update
      output top %top
      output next %next updates %w)";
  const Graph graph = Split(text, 3072, {{"n", 22}});
  EXPECT_EQ(Count(graph, Op::kConcat), 0);
  EXPECT_EQ(Count(graph, Op::kConvFilterGrad), Count(graph, Op::kConv));
  EXPECT_EQ(Find(graph, Op::kConvFilterGrad).role, Role::kGradient);
  for (const int64_t n : {1, 7, 21}) EXPECT_TRUE(Agree(graph, Parse(text), {{"n", n}}));
}

TEST(SplitLargeSteps, AReaderThatFitsIsSplitSoThatItsOperandIsNotJoined) {
  const Graph graph = Split(R"(
    input %x: f32[16, 16]
    %a = neg(%x) %b = abs(%x)
    %top = reduce(%a) {kind=max, axes=[0]}
    %low = reduce(%b) {kind=min, axes=[0]}
    %sum = add(%a, %b)
    %y = reduce(%sum) {kind=sum, axes=[0]}
    output y %y output top %top output low %low)",
                            2000);
  EXPECT_EQ(Count(graph, Op::kConcat), 0);
}

TEST(SplitLargeSteps, TheGradientOfAttentionGoesByBatch) {
  const Graph graph = Split(R"(
    input %x: f32[6, 4, 2, 4]
    %q = neg(%x) %k = abs(%x) %v = tanh(%x) %dy = sin(%x)
    %all = attention_grad(%q, %k, %v, %dy) {scale=0.5}
    output all %all)",
                            2048);
  EXPECT_GT(Count(graph, Op::kAttentionGrad), 1);
}

TEST(SplitLargeSteps, EachPartKeepsAControlEdge) {
  const Graph graph = Split(R"(
    input %x: f32[2, 16]
    %first = neg(%x)
    %y = matmul(%x, weight "w" f32[16, 64] random(1)) after [%first]
    %last = abs(%x) after [%y]
    output last %last)",
                            2048);
  for (const Node& node : graph.nodes()) {
    if (node.op == Op::kMatMul) EXPECT_EQ(node.after.size(), 1);
  }
  EXPECT_EQ(graph.producer(graph.nodes().back().after[0])->op, Op::kConcat);
}

TEST(SplitLargeSteps, LeavesWhatFitsAndWhatWouldGainNothing) {
  for (const auto& [text, limit] : std::vector<std::pair<std::string, int64_t>>{
           {"input %x: f32[8, 16] %y = matmul(%x, f32[16, 64] 1) output y %y", 4096},
           {"input %x: f32[1000] %a = softmax(%x) %b = neg(%a) %y = softmax(%b) output y %y", 64},
           {"input %w: f32[99] %g = neg(%w) %n = add(%w, %g) output n %n updates %w", 64},
           {"input %i: i64[2] %y = gather(f32[999, 8] 1, %i) {axis=0} output y %y", 64}}) {
    Graph graph = Parse(text);
    EXPECT_FALSE(*SplitLargeSteps(graph, PanelTarget(), {}, limit)) << text;
    EXPECT_EQ(PrintGraph(graph), PrintGraph(Parse(text)));
  }
}

TEST(SplitLargeSteps, NamesASymbolThatHasNoBound) {
  Graph graph = Parse("input %x: f32[batch] output x %x");
  EXPECT_EQ(SplitLargeSteps(graph, PanelTarget(), {}, 1).status().message(),
            "the size 'batch' needs a bound");
}

TEST(SplitLargeSteps, AChainOfTenThousandNodesNeedsNoDeepStack) {
  Graph graph;
  Builder b(graph);
  ValueId x = b.Input("x", {DType::kF32, {64}});
  for (int i = 0; i < 10000; ++i) x = b.Map(ScalarOp::kNeg, {x});
  b.Output("y", x);
  ASSERT_TRUE(*SplitLargeSteps(graph, PanelTarget(), {}, 256));
  EXPECT_GE(Count(graph, Op::kMap), 20000);
  EXPECT_LE(LargestStepBytes(graph, {}), 256);
}

TEST(SplitLargeSteps, RandomGraphsKeepTheirResults) {
  int changed = 0;
  for (uint64_t seed = 0; seed < 400; ++seed) {
    Random random(seed);
    Graph whole = RandomGraph(seed);
    if (random.OneIn(2)) ASSERT_EQ(Optimize(whole, PanelTarget()), absl::OkStatus());
    const DimValues dims = *BindSymbols(whole.signature(), RandomInputs(whole, seed));
    DimValues bounds = dims;
    for (auto& [name, bound] : bounds) bound += random.Int(0, 4);
    Graph split = whole;
    const int64_t limit = LargestStepBytes(whole, bounds) / random.Int(2, 8);
    const absl::StatusOr<bool> result = SplitLargeSteps(split, PanelTarget(), bounds, limit);
    ASSERT_EQ(result.status(), absl::OkStatus()) << "seed " << seed << "\n" << PrintGraph(whole);
    if (!*result) continue;
    ++changed;
    ASSERT_TRUE(Agree(split, whole, dims)) << "seed " << seed;
  }
  EXPECT_GT(changed, 100);
}

// Windows of every kind, with skips and views in between, on [batch, channels, rows].
ValueId RandomLayer(Builder& b, Random& random, ValueId x) {
  Window window = Window::Of({random.Int(1, 3)});
  window.strides = {random.Pick<int64_t>({1, 1, 2, 3})};
  window.dilations = {random.Int(1, 2)};
  const int64_t reach = window.Extent(0).value() - 1;
  window.low = {random.Int(0, reach)};
  window.high = {random.OneIn(4) ? Dim(reach + 1) : reach - window.low[0]};
  const int64_t channels = b.shape(x)[1].value();
  const auto conv = [&](int64_t count, int64_t groups) {
    const Ints shape = {count, channels / groups, window.size[0]};
    return b.Conv(x, b.Literal(RandomTensor(DType::kF32, shape, random.Bits())), window, groups);
  };
  switch (random.Int(0, 5)) {
    case 0:
      return conv(2 * random.Int(1, 3), random.Int(1, 2));
    case 1:
      window.high = {reach - window.low[0]};
      return b.Map(ScalarOp::kTanh, {b.Pool(random.OneIn(2) ? "max" : "sum", x, window)});
    case 2:
      window.strides = {1};
      window.high = {reach - window.low[0]};
      return b.Add(x, conv(channels, 1));
    case 3:
      return b.Concat({x, b.Map(ScalarOp::kNeg, {x})}, channels > 4 ? 2 : 1);
    case 4:
      return b.SliceAxis(x, 2, 0, CeilDiv(b.shape(x)[2], 2), 2);
    default: {
      const Shape& shape = b.shape(x);
      const ValueId wide = b.Reshape(x, {shape[0], channels, shape[2], 1});
      return b.Reshape(b.Mul(wide, b.Literal(Tensor::Of<float>({2}, {1, -1}))),
                       {shape[0], channels, 2 * shape[2]});
    }
  }
}

TEST(SplitLargeSteps, RandomChainsOfWindowsKeepTheirResultsAtEverySize) {
  int within = 0;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    Random random(seed);
    const int64_t rows = random.Int(20, 60);
    const bool is_symbolic = random.OneIn(2);
    Graph whole;
    Builder b(whole);
    ValueId x = b.Input(
        "x", {DType::kF32, {random.Pick({1, 1, 2}), 2, is_symbolic ? Dim::Symbol("rows") : rows}});
    for (int64_t n = random.Int(2, 6); n > 0; --n) x = RandomLayer(b, random, x);
    b.Output("y", x);
    ASSERT_EQ(b.status(), absl::OkStatus()) << "seed " << seed;
    const DimValues bounds = {{"rows", rows}};
    const int64_t limit = LargestStepBytes(whole, bounds) / random.Int(2, 5);
    Graph split = whole;
    ASSERT_EQ(SplitLargeSteps(split, PanelTarget(), bounds, limit).status(), absl::OkStatus())
        << "seed " << seed << "\n"
        << PrintGraph(whole);
    within += LargestStepBytes(split, bounds) <= limit ? 1 : 0;
    for (const int64_t size : {rows, random.Int(1, rows), random.Int(1, 8)}) {
      ASSERT_TRUE(Agree(split, whole, {{"rows", size}})) << "seed " << seed << ", rows " << size;
      if (!is_symbolic) break;
    }
  }
  EXPECT_GT(within, 130);
}

TEST(LargestStepBytes, NarrowWeightsTakeTheirScalesAlong) {
  Split(R"(input %x: f32[2, 64]
      %y = matmul(%x, weight w f16[64, 96] random(1), weight s f32[4, 96] random(2),
                  weight z f16[4, 96] random(3)) {block=16} output y %y)",
        4096);
  Split(R"(input %x: f32[1, 2048]
      %y = matmul(%x, weight w f16[2048, 2] random(1), weight s f32[1, 2] random(2),
                  weight z f16[1, 2] random(3)) {block=2048} output y %y)",
        4096);
  Split(R"(input %x: f32[1, 8, 3, 3]
      %y = conv(%x, weight w f16[64, 4, 3, 3] random(1), weight s f32[1, 64] random(2),
                weight z f16[1, 64] random(3))
          {strides=[1, 1], dilations=[1, 1], low=[0, 0], high=[0, 0], groups=2, block=36}
      output y %y)",
        3072);
}

}  // namespace
}  // namespace thimble
