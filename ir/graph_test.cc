// The op table, the graph and the builder.
#include "ir/graph.h"

#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "ir/builder.h"
#include "ir/eval/evaluator.h"
#include "ir/text/text.h"

namespace thimble {
namespace {

constexpr DType kF32 = DType::kF32;

TEST(OpTable, NamesLeadBackToTheirOps) {
  for (int i = 0; i <= static_cast<int>(Op::kAttention); ++i) {
    EXPECT_EQ(ParseOp(Name(static_cast<Op>(i))), static_cast<Op>(i));
  }
  for (int i = 0; i < kScalarOpCount; ++i) {
    const auto op = static_cast<ScalarOp>(i);
    EXPECT_EQ(ParseScalarOp(Name(op)), op);
    // The text form has one space of names for both.
    EXPECT_EQ(ParseOp(Name(op)), std::nullopt);
  }
}

TEST(OpTable, RefusesEachKindOfMisuse) {
  const std::string_view inputs = R"(
      input %x: f32[2, 3]  input %y: f32[n, m]  input %i: i64[2]  input %b: bool[2]
      input %image: f32[1, 4, 5]  input %heads: f32[1, 2, 3, 4]  %result = )";
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"iota {size=[1, 2]}", "expected one size"},
      {"iota {size=[-n - 1]}", "negative size"},
      {"add(%x, %y)", "do not broadcast"},
      {"add(%x, f32[3] 0)", "do not broadcast"},
      {"add(%b, %b)", "does not take (bool, bool)"},
      {"select(%x, %x, %x)", "does not take"},
      {"reshape(%x) {shape=[5]}", "another number of elements"},
      {"reshape(%x) {shape=[-2, -3]}", "negative size"},
      {"reshape(%y) {shape=[n*m + 1]}", "another number of elements"},
      {"transpose(%x) {perm=[1, 1]}", "not a permutation"},
      {"transpose(%x) {perm=[0]}", "not a permutation"},
      {"broadcast(%x) {shape=[2, 6]}", "cannot broadcast"},
      {"broadcast(f32[] 0) {shape=[2097152, 2097152]}", "limit of 2^40"},
      {"slice(%i) {starts=[0], sizes=[1], steps=[0]}", "a step is 0"},
      {"slice(%i) {starts=[1], sizes=[2], steps=[1]}", "position 2 is outside"},
      {"slice(%i) {starts=[0], sizes=[2], steps=[-1]}", "position -1 is outside"},
      {"slice(%i) {starts=[0], sizes=[3], steps=[9223372036854775807]}", "is outside"},
      {"slice(%y) {starts=[n, 0], sizes=[1, m], steps=[1, 1]}", "position n is outside"},
      {"slice(%x) {starts=[0], sizes=[1], steps=[1]}", "for each axis"},
      {"pad(%i, i64[] 0) {low=[-1], high=[1]}", "negative padding"},
      {"pad(%i, %i) {low=[1], high=[1]}", "must be a scalar"},
      {"pad(%i, f32[] 0) {low=[1], high=[1]}", "element types differ"},
      {"concat(%x, %y) {axis=0}", "may differ only on axis 0"},
      {"concat(%x, %x) {axis=-1}", "axis -1 is out of range"},
      {"unfold(%i) {axis=0, window=[4], strides=[1], dilations=[1]}", "does not fit"},
      {"unfold(%i) {axis=0, window=[1], strides=[0], dilations=[1]}", "must be from 1"},
      {"unfold(%i) {axis=0, window=[1], strides=[], dilations=[1]}", "for each of 1 axes"},
      {"fold(%x) {axis=0, sizes=[5], strides=[1], dilations=[1]}", "[3] window positions"},
      {"fold(%y) {axis=0, sizes=[5], strides=[1], dilations=[1]}", "must be fixed"},
      {"gather(%x, %b) {axis=0}", "must be i64"},
      {"gather(%x, %i, %i) {axis=1}", "out of range"},
      {"scatter(%x, %x, %i) {axis=1, combine=add}", "expected updates of shape [2, 2]"},
      {"scatter(%x, %x, %i) {axis=0, combine=sub}", "'sub' is not one of"},
      {"reduce(%i) {kind=mean, axes=[0]}", "expected floats"},
      {"reduce(%x) {kind=sum, axes=[1, 0]}", "distinct and rise"},
      {"reduce(%x) {kind=argmax, axes=[0, 1]}", "takes one axis"},
      {"reduce(f32[0] []) {kind=argmin, axes=[0]}", "empty axis"},
      {"scan(%b) {kind=sum, axis=0}", "expected numbers"},
      {"sort(%x) {axis=2}", "out of range"},
      {"matmul(%x, %x)", "inner sizes differ"},
      {"matmul(%x, %image)", "wrong ranks"},
      {"matmul(f32[2, 1, 1] 0, f32[3, 1, 1] 0)", "batch sizes differ"},
      {"matmul(%x, f32[3, 1] 0) {epilogue=is_nan($0)}", "the epilogue turns"},
      {"matmul(%x, f32[3, 1] 0, %x) {epilogue=add($0, $1)}", "the epilogue turns"},
      {"conv(%image, f32[2, 3, 1] 0) {strides=[1], dilations=[1], low=[0], high=[0], groups=1}",
       "with 3 channels"},
      {"conv(%image, f32[3, 2, 1] 0) {strides=[1], dilations=[1], low=[0], high=[0], groups=2}",
       "do not split"},
      {"pool(%image) {kind=max, window=[1, 1], strides=[1], dilations=[1], low=[0], high=[0]}",
       "wrong rank"},
      {"softmax(f32[] 0)", "rank 1 or more"},
      {"attention(%heads, f32[1, 2, 2, 4] 0, f32[1, 2, 2, 4] 0) {scale=1}", "do not split"},
      {"attention(%heads, %heads, f32[1, 1, 3, 4] 0) {scale=1}", "do not agree"},
      {"attention(%heads, %heads, %heads, %heads) {scale=1}", "mask does not broadcast"},
  };
  for (const auto& [node, words] : cases) {
    const absl::Status status = ParseGraph(absl::StrCat(inputs, node)).status();
    EXPECT_TRUE(absl::StrContains(status.message(), words)) << node << " gave " << status;
  }
}

TEST(OpTable, RefusesWhatTheTextFormCannotSay) {
  const TensorType x = {kF32, {2}};
  EXPECT_FALSE(InferType(Op::kSort, {x}, {{"axis", 0.0}}).ok());
  EXPECT_FALSE(InferType(Op::kSoftmax, {x}, {{"axis", int64_t{0}}}).ok());
  for (const ScalarProgram& program :
       {ScalarProgram{1, {}}, ScalarProgram{1, {{ScalarOp::kNeg, kF32, {1}}}},
        ScalarProgram::Of(ScalarOp::kNeg, DType::kF64), ScalarProgram::Of(ScalarOp::kAdd, kF32)}) {
    EXPECT_FALSE(InferType(Op::kMap, {x}, {{"program", program}}).ok());
  }
}

TEST(Graph, RefusesAnAttributeOfTheWrongKindBeforeReadingIt) {
  Graph graph;
  const ValueId x = graph.AddInput("x", {kF32, {2}});
  const Attributes attributes = {{"program", ScalarProgram::Of(ScalarOp::kNeg, kF32)},
                                 {"deferred", 0.5}};
  const auto added = graph.AddNode({.op = Op::kMap, .inputs = {x}, .attributes = attributes});
  EXPECT_TRUE(absl::StrContains(added.status().message(), "deferred"));
}

TEST(Graph, AValueIsConstantWithoutInputsAndSymbols) {
  Graph graph;
  Builder b(graph);
  const Dim n = Dim::Symbol("n");
  const ValueId x = b.Input("x", {DType::kI64, {n}});
  const ValueId one = b.Scalar(DType::kI64, 1);
  EXPECT_TRUE(graph.value(b.Add(b.Iota(3), one)).is_constant);
  EXPECT_FALSE(graph.value(b.Add(b.Iota(n), one)).is_constant);
  EXPECT_FALSE(graph.value(b.Add(x, one)).is_constant);
}

TEST(Graph, ReorderingByAncestorsDropsDeadNodesAndHonoursEveryEdge) {
  absl::StatusOr<Graph> graph = ParseGraph(R"(
      input %x: f32[n]
      require n == 2
      weights_read [w]
      %a = neg(%x) names [a]
      %dead = abs(%x)
      %b = sin(%x)
      %c = cos(%x)
      %y = add(%a, %a) after [%b]
      output y %y)");
  ASSERT_TRUE(graph.ok()) << graph.status();
  graph->node(NodeId{0}).inputs = {graph->node(NodeId{3}).output()};
  EXPECT_EQ(PrintGraph(Reorder(*graph, Ancestors(*graph, {graph->outputs[0].value}))),
            R"(input %x: f32[n]
require n == 2
weights_read ["w"]
%0 = sin(%x) : f32[n]
%1 = cos(%x) : f32[n]
%2 = neg(%1) : f32[n] names ["a"]
%3 = add(%2, %2) : f32[n] after [%0]
output "y" %3
)");
}

TEST(Graph, CountsAMultiplyAddAsTwoFlops) {
  Graph graph;
  Builder b(graph);
  const Dim n = Dim::Symbol("n");
  const auto input = [&](Shape shape) { return b.Input("x", {kF32, std::move(shape)}); };
  const auto flops = [&](ValueId y) { return FlopCount(graph, *graph.producer(y)); };
  EXPECT_EQ(flops(b.MatMul(input({n, 3}), input({3, 5}))), 30 * n);
  EXPECT_EQ(flops(b.Conv(input({1, 4, 7}), input({6, 2, 3}), Window::Of({3}), 2)), 2 * 6 * 30);
  EXPECT_EQ(flops(b.Transpose(input({n, 3}), {1, 0})), 0);
}

class BuilderTest : public testing::Test {
 protected:
  ValueId Input(Shape shape, DType dtype = kF32) {
    return b_.Input(absl::StrCat("x", graph_.inputs().size()), {dtype, std::move(shape)});
  }

  const Dim n_ = Dim::Symbol("n");
  const Dim m_ = Dim::Symbol("m");
  Graph graph_;
  Builder b_{graph_};
};

TEST_F(BuilderTest, TheFirstErrorSticks) {
  const ValueId x = Input({2});
  const ValueId bad = b_.Add(x, Input({3}));
  EXPECT_EQ(bad, kNoValue);
  const Window window = Window::Of({1});
  for (const ValueId y :
       {b_.Map(ScalarOp::kNeg, {x}), b_.MatMul(bad, bad), b_.Softmax(bad, 0),
        b_.Concat({bad, x}, 0), b_.SliceAxis(bad, 1, 0, 1), b_.Scatter(bad, bad, {bad}, 0, "add"),
        b_.Gather(x, {bad}, 0), b_.Reduce("argmax", bad, {0}), b_.Conv(bad, bad, window),
        b_.Attention(bad, bad, bad, bad, 1)}) {
    EXPECT_EQ(y, kNoValue);
  }
  EXPECT_TRUE(graph_.nodes().empty());
  EXPECT_EQ(b_.TakeStatus().message(), "the shapes [2] and [3] do not broadcast");
  EXPECT_NE(b_.Add(x, x), kNoValue);
}

TEST_F(BuilderTest, ACallThatChangesNothingAddsNothing) {
  const ValueId x = Input({n_, 3});
  for (const ValueId y :
       {b_.Reshape(x, {n_, 3}), b_.Transpose(x, {0, 1}), b_.Cast(x, kF32), b_.Broadcast(x, {n_, 3}),
        b_.SliceAxis(x, 0, 0, n_), b_.Concat({x}, 1), b_.Pad(x, x, {0, 0}, {0, 0})}) {
    EXPECT_EQ(y, x);
  }
  EXPECT_TRUE(graph_.nodes().empty());
}

TEST_F(BuilderTest, ShapesFollowNumPy) {
  const auto product = [&](Shape a, Shape b) {
    return b_.shape(b_.MatMul(Input(std::move(a)), Input(std::move(b))));
  };
  EXPECT_EQ(b_.shape(b_.Add(Input({n_, 1, 3}), Input({0, 1}))), (Shape{n_, 0, 3}));
  EXPECT_EQ(product({3}, {3}), Shape{});
  EXPECT_EQ(product({n_, 2, 3}, {3}), (Shape{n_, 2}));
  EXPECT_EQ(product({3}, {n_, 3, 4}), (Shape{n_, 4}));
  EXPECT_EQ(product({5, 1, 2, 3}, {n_, 3, 4}), (Shape{5, n_, 2, 4}));
  const ValueId rows = Input({n_, 1}, DType::kI32);
  EXPECT_EQ(b_.shape(b_.Gather(Input({7, 8, 9}), {rows, Input({2}, DType::kU8)}, 0)),
            (Shape{n_, 2, 9}));
  EXPECT_EQ(b_.status(), absl::OkStatus());
  EXPECT_TRUE(graph_.requirements.empty());
}

TEST_F(BuilderTest, SizesThatMustAgreeBecomeOneRequirement) {
  b_.SetOrigins({{"plus", "Add"}});
  const ValueId x = Input({n_});
  const ValueId y = Input({m_});
  b_.Output("y", b_.Add(b_.Add(x, y), b_.Add(y, x)));
  EXPECT_EQ(graph_.requirements.size(), 1U);
  const Tensor one = Tensor::Of<float>({1}, {1});
  const Tensor two = Tensor::Of<float>({2}, {1, 2});
  EXPECT_TRUE(Evaluate(graph_, {two, two})->front() == Tensor::Of<float>({2}, {4, 8}));
  EXPECT_TRUE(Evaluate(graph_, {two, one}).status().message().starts_with("node 'plus' (Add): "));
}

TEST_F(BuilderTest, RequiresOnlyWhatItCanNeitherProveNorRefute) {
  b_.RequireAtMost(n_, n_ + m_);
  EXPECT_TRUE(graph_.requirements.empty());
  b_.RequireAtMost(n_, 4);
  EXPECT_TRUE(CheckRequirements(graph_.requirements, {{"n", 4}}).ok());
  EXPECT_FALSE(CheckRequirements(graph_.requirements, {{"n", 5}}).ok());
  b_.RequireAtMost(n_ + 1, n_);
  EXPECT_FALSE(b_.TakeStatus().ok());
  b_.RequireEqual(n_ + 3, 2);
  EXPECT_FALSE(b_.ok());
}

TEST_F(BuilderTest, SoftmaxTakesAnyAxis) {
  const ValueId x = b_.Literal(Tensor::Of<float>({2, 1, 3}, {0, 1, 200, 0, 1, 0}));
  EXPECT_TRUE(*EvaluateConstant(graph_, b_.Softmax(x, 0)) ==
              Tensor::Of<float>({2, 1, 3}, {0.5, 0.5, 1, 0.5, 0.5, 0}));
}

}  // namespace
}  // namespace thimble
