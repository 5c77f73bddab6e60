#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "gtest/gtest.h"
#include "ir/eval/evaluator.h"
#include "ir/rules/decompose.h"
#include "ir/rules/verify.h"
#include "ir/testing/random_graph.h"
#include "ir/testing/tensors.h"
#include "ir/text/text.h"

namespace thimble {
namespace {

void ExpectDecompositionAgrees(const Graph& graph, const DimValues& dims, double tolerance) {
  SCOPED_TRACE(PrintGraph(graph));
  Graph expanded;
  Builder b(expanded);
  std::vector<ValueId> mapped(graph.value_count());
  for (const auto& [name, x] : graph.inputs()) mapped[Index(x)] = b.Input(name, graph.type(x));
  for (Node node : graph.nodes()) {
    for (ValueId& input : node.inputs) input = mapped[Index(input)];
    const ValueId y =
        IsComposite(node.op) ? Decompose(b, node) : b.Emit(node.op, node.inputs, node.attributes);
    ASSERT_EQ(b.status(), absl::OkStatus());
    ASSERT_EQ(b.type(y), graph.type(node.output()));
    mapped[Index(node.output())] = y;
  }
  for (const auto& [name, x] : graph.outputs) b.Output(name, mapped[Index(x)]);
  for (const Node& node : expanded.nodes()) ASSERT_FALSE(IsComposite(node.op));
  ASSERT_EQ(Verify(expanded), absl::OkStatus());
  EXPECT_TRUE(expanded.requirements.empty());

  const std::vector<Tensor> inputs = RandomInputs(graph, 1, dims);
  const auto expected = Evaluate(graph, inputs);
  const auto actual = Evaluate(expanded, inputs);
  ASSERT_TRUE(expected.ok() && actual.ok()) << expected.status() << actual.status();
  EXPECT_TRUE(AllClose(*actual, *expected, tolerance));
}

void ExpectDecompositionAgrees(std::string_view text, const DimValues& dims = {},
                               double tolerance = 1e-12) {
  const absl::StatusOr<Graph> graph = ParseGraph(text);
  ASSERT_TRUE(graph.ok()) << graph.status();
  ExpectDecompositionAgrees(*graph, dims, tolerance);
}

TEST(Decompose, AgreesWithTheEvaluatorOnRandomGraphs) {
  for (uint64_t seed = 0; seed < 300; ++seed)
    ExpectDecompositionAgrees(RandomGraph(seed), {}, 1e-5);
}

TEST(Decompose, ConvAndPoolWithSymbolicSizesAndPadding) {
  const std::string_view text = R"(
      input %x: f64[n, h, w, 4]
      input %residual: f64[n, 1, 1, 6]
      %c = conv(%x, weight w f64[6, 2, 3, 2] random(1), %residual)
          {strides=[2, 1], dilations=[1, 2], low=[1, floordiv(w, 2)], high=[2, 0], groups=2,
           channels_last=1, epilogue=sub($1, $0)}
      %p = pool(%c) {kind=max, window=[2, 2], strides=[1, 2], dilations=[2, 1], low=[1, 0],
                     high=[1, 1], channels_last=1, epilogue=neg($0)}
      output c %c  output p %p)";
  ExpectDecompositionAgrees(text, {{"n", 2}, {"h", 7}, {"w", 5}});
  ExpectDecompositionAgrees(text, {{"n", 0}, {"h", 1}, {"w", 2}});
}

TEST(Decompose, AttentionWithGroupsAndHiddenRows) {
  const std::string_view text = R"(
      input %q: f64[b, 2, 3*g, d]
      input %k: f64[b, t, g, d]
      input %v: f64[b, t, g, 5]
      %zeroed = attention(%q, %k, %v, f64[1, 1, 2, 1] [-inf, 1]) {scale=0.3, zero_nans=1}
      %plain = attention(%q, %k, %v, f64[1, 1, 2, 1] [-inf, 1]) {scale=0.3}
      output zeroed %zeroed  output plain %plain)";
  ExpectDecompositionAgrees(text, {{"b", 2}, {"g", 2}, {"t", 4}, {"d", 3}});
  ExpectDecompositionAgrees(text, {{"t", 0}});
}

TEST(Decompose, GradientsOfConvAndPool) {
  const std::string_view last = R"(
      input %x: f64[n, h, w, 4]
      input %w: f64[6, 2, 3, 2]
      %c = conv(%x, %w) {strides=[2, 1], dilations=[1, 2], low=[1, 2], high=[2, 0], groups=2,
                         channels_last=1}
      %dx = conv_input_grad(%c, %w, %x)
          {sizes=[h, w], strides=[2, 1], dilations=[1, 2], low=[1, 2], high=[2, 0], groups=2,
           channels_last=1, epilogue=add($0, $1)}
      %dw = conv_filter_grad(%x, %c) {window=[3, 2], strides=[2, 1], dilations=[1, 2], low=[1, 2],
                                      high=[2, 0], groups=2, channels_last=1}
      %p = pool(%x) {kind=sum, window=[2, 2], strides=[1, 2], dilations=[2, 1], low=[1, 0],
                     high=[1, 1], channels_last=1}
      %ties = round(%x)
      %dmax = pool_grad(%ties, %p) {kind=max, window=[2, 2], strides=[1, 2], dilations=[2, 1],
                                    low=[1, 0], high=[1, 1], channels_last=1}
      %dsum = pool_grad(%x, %p) {kind=sum, window=[2, 2], strides=[1, 2], dilations=[2, 1],
                                 low=[1, 0], high=[1, 1], channels_last=1}
      output dx %dx  output dw %dw  output dmax %dmax  output dsum %dsum)";
  ExpectDecompositionAgrees(last, {{"n", 2}, {"h", 8}, {"w", 5}});
  ExpectDecompositionAgrees(last, {{"n", 0}, {"h", 1}, {"w", 2}});
  ExpectDecompositionAgrees(R"(
      input %x: f64[2, 3, 8]
      input %w: f64[4, 3, 2]
      input %dy: f64[2, 4, 3]
      %dx = conv_input_grad(%dy, %w)
          {sizes=[8], strides=[3], dilations=[1], low=[1], high=[0], groups=1}
      %dw = conv_filter_grad(%x, %dy)
          {window=[2], strides=[3], dilations=[1], low=[1], high=[0], groups=1}
      %dp = pool_grad(f64[1, 1, 6] [-inf, 1, nan, nan, 2, 2], f64[1, 1, 7] [1, 2, 4, 8, 16, 32, 64])
          {kind=max, window=[2], strides=[1], dilations=[1], low=[1], high=[1]}
      output dx %dx  output dw %dw  output dp %dp)");
}

TEST(Decompose, GradientsOfNormAndAttention) {
  const std::string_view text = R"(
      input %q: f64[b, 2, 3*g, d]
      input %k: f64[b, t, g, d]
      input %v: f64[b, t, g, 5]
      input %dy: f64[b, 2, 3*g, 5]
      input %mask: f64[b, 1, 2, t]
      %plain = attention_grad(%q, %k, %v, %dy) {scale=0.3}
      %hidden = attention_grad(%q, %k, %v, %dy, %mask) {scale=0.3, hide_at_most=0.0}
      %zeroed = attention_grad(%q, %k, %v, %dy, f64[1, 1, 2, 1] [-inf, 1]) {scale=0.3, zero_nans=1}
      %dq = sin(%q)
      %layer = norm_grad(%q, %dq, %q) {epsilon=0.1, center=1, epilogue=add($0, $1)}
      %rms = norm_grad(%q, %dq) {epsilon=0.1}
      output plain %plain  output hidden %hidden  output zeroed %zeroed
      output layer %layer  output rms %rms)";
  ExpectDecompositionAgrees(text, {{"b", 2}, {"g", 2}, {"t", 4}, {"d", 3}});
  ExpectDecompositionAgrees(text, {{"t", 0}});
}

TEST(Decompose, MapReduceKeepsTheTypesOfItsOperands) {
  const std::string_view text = R"(
      input %keep: bool[n, 1]
      input %x: f32[1, 3]
      %y = map_reduce(%keep, %x, f32[] 2) {program=select($0, $1, $2), kind=mean, axes=[0]}
      output y %y)";
  ExpectDecompositionAgrees(text, {{"n", 5}});
  ExpectDecompositionAgrees(text, {{"n", 0}});
}

TEST(Decompose, WidensSixteenBitFloats) {
  // In f16 the first row's squares overflow, and the second needs an epsilon that rounds to 0.
  ExpectDecompositionAgrees("%y = norm(f16[2, 2] [300, -400, 0, 0]) {epsilon=1e-12} output y %y",
                            {}, 1e-3);
}

TEST(Decompose, RefusesAPrimitive) {
  Graph graph;
  Builder b(graph);
  EXPECT_EQ(Decompose(b, *graph.producer(b.Iota(3))), kNoValue);
  EXPECT_EQ(b.status().message(), "iota is not a composite op");
}

TEST(Verify, CatchesEachKindOfDamage) {
  const absl::StatusOr<Graph> valid = ParseGraph(R"(
      input %x: f32[n, 2]
      %c = constant {value=f32[] 1}
      %sum = add(%x, %c) from [plus Add]
      %flat = reshape(%sum) {shape=[2*n]}
      output y %flat)");
  ASSERT_TRUE(valid.ok()) << valid.status();
  EXPECT_EQ(Verify(*valid), absl::OkStatus());

  constexpr ValueId kX{0}, kConstant{1}, kSum{2}, kFlat{3};
  constexpr NodeId kAdd{1}, kReshape{2};
  const std::pair<void (*)(Graph&), std::string_view> cases[] = {
      {[](Graph& g) { g.node(kAdd).inputs[1] = kFlat; },
       "node 'plus' (Add): %1 = map: input 1 is not defined before it"},
      {[](Graph& g) { g.node(kAdd).inputs[0] = kNoValue; }, "input 0 is not defined"},
      {[](Graph& g) { g.node(kAdd).after = {kSum}; }, "waits for"},
      {[](Graph& g) { g.node(kAdd).inputs.pop_back(); }, "wrong number of inputs"},
      {[](Graph& g) { g.node(kAdd).outputs.clear(); }, "0 results"},
      {[](Graph& g) { g.node(kAdd).outputs = {ValueId{9}}; }, "not in the graph"},
      {[](Graph& g) { g.node(kAdd).outputs = {kX}; }, "another producer"},
      {[](Graph& g) { g.node(kReshape).attributes.Erase("shape"); }, "'shape' is missing"},
      {[](Graph& g) { g.node(kReshape).attributes.Set("shape", Shape{Dim::Symbol("m")}); },
       "the symbol 'm'"},
      {[](Graph& g) { g.value(kSum).producer = kReshape; }, "another producer"},
      {[](Graph& g) { g.value(kX).producer = kAdd; }, "input 'x': its value names another"},
      {[](Graph& g) { g.value(kSum).type.dtype = DType::kF64; }, "should be f32[n, 2]"},
      {[](Graph& g) { g.value(kSum).is_constant = true; }, "is_constant should be false"},
      {[](Graph& g) { g.value(kConstant).is_constant = false; }, "is_constant should be true"},
      {[](Graph& g) { g.value(kSum).names = {{"s", {0}}}; }, "the name 's'"},
      {[](Graph& g) { g.value(kSum).names = {{"s", {1, 1}}}; }, "the name 's'"},
      {[](Graph& g) { g.AddInput("x", {}); }, "two inputs are named 'x'"},
      {[](Graph& g) { g.AddInput("z", {DType::kF32, {-1}}); }, "negative size"},
      {[](Graph& g) { g.AddInput("z", {DType::kF32, {Dim::Symbol("m") + 1}}); }, "the symbol 'm'"},
      {[](Graph& g) { g.outputs.push_back({"y", kX}); }, "two outputs are named 'y'"},
      {[](Graph& g) { g.outputs[0].value = kNoValue; }, "output 'y' is not in the graph"},
      {[](Graph& g) { g.requirements.push_back({1, Dim::Symbol("m")}); }, "a requirement"},
  };
  for (const auto& [damage, words] : cases) {
    Graph graph = *valid;
    damage(graph);
    const absl::Status status = Verify(graph);
    EXPECT_TRUE(absl::StrContains(status.message(), words)) << words << " in " << status;
  }
}

}  // namespace
}  // namespace thimble
