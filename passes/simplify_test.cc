#include "passes/testing.h"

namespace thimble {
namespace {

// `body` computes %y from these.
std::string SimpleText(const std::string& body) {
  return "input %x: f32[n, 4, 6] input %z: f32[n, 4, 6] input %row: f32[1, 1, 6] "
         "input %i: i32[5] input %p: bool[n, 4, 6] " +
         body + " output y %y";
}
std::string Simplified(const std::string& body) { return After("simplify", SimpleText(body)); }
bool Simplifies(const std::string& body) { return Fires("simplify", SimpleText(body)); }

TEST(Simplify, DropsNeutralOperands) {
  EXPECT_EQ(Simplified("%a = mul(f32[] 1, %x) %b = sub(%a, f32[] 0) %y = max(%b, f32[] -inf)"),
            "x");
  EXPECT_EQ(Simplified("%y = add(%i, i32[5] 0)"), "i");
  EXPECT_EQ(Simplified("%y = mul(%row, f32[2, 1, 6] 1)"), "broadcast(row)");
  EXPECT_EQ(Simplified("%a = neg(%x) %y = neg(%a)"), "x");
}

TEST(Simplify, KeepsWhatMattersForSomeValue) {
  EXPECT_FALSE(Simplifies("%y = mul(%x, f32[] 0)"));
  EXPECT_FALSE(Simplifies("%y = add(%x, f32[] 0)"));
  EXPECT_FALSE(Simplifies("%y = sub(%x, %x)"));
  EXPECT_FALSE(Simplifies("%y = div(f32[] 1, %x)"));
  EXPECT_FALSE(Simplifies("%y = and(%i, i32[] 1)"));
}

TEST(Simplify, ReadsOnlyScalarWeightsAndRecordsThoseItUsed) {
  EXPECT_FALSE(Simplifies("%y = mul(%x, weight ones f32[1, 1, 6] 1)"));
  const Graph graph = Rewritten(
      "simplify", SimpleText("%a = mul(%x, weight one f32[] 1) %y = mul(%a, weight two f32[] 2)"));
  EXPECT_EQ(Outline(graph), "mul(x, c)");
  EXPECT_EQ(graph.weights_read, std::set<std::string>{"one"});
}

TEST(Simplify, ExpandsSmallPowers) {
  EXPECT_EQ(Simplified("%y = pow(%x, f32[] 2)"), "mul(x, x)");
  EXPECT_EQ(Simplified("%y = pow(%i, i32[] 3)"), "mul(mul(i, i), i)");
  EXPECT_EQ(Simplified("%y = pow(%x, f32[] 0.5)"), "sqrt(x)");
  EXPECT_EQ(Simplified("%y = pow(%x, f32[] -0.5)"), "div(1, sqrt(x))");
  EXPECT_FALSE(Simplifies("%y = pow(%i, i32[] -1)"));
}

TEST(Simplify, ResolvesSelects) {
  EXPECT_EQ(Simplified("%y = select(bool[] false, %x, %z)"), "z");
  EXPECT_EQ(Simplified("%q = not(%p) %y = select(%q, %x, %z)"), "select(p, z, x)");
}

TEST(Simplify, MergesCastsOnlyIfTheFirstLosesNothing) {
  EXPECT_EQ(Simplified("%a = cast<f64>(%x) %y = cast<f32>(%a)"), "x");
  EXPECT_EQ(Simplified("%a = cast<i64>(%p) %y = cast<f32>(%a)"), "cast(p)");
  EXPECT_FALSE(Simplifies("%a = cast<f16>(%x) %y = cast<f32>(%a)"));
  EXPECT_FALSE(Simplifies("%a = cast<f32>(%i) %y = cast<i32>(%a)"));
  EXPECT_FALSE(Simplifies("%a = cast<u64>(%i) %y = cast<f32>(%a)"));
  EXPECT_FALSE(Simplifies("%a = cast<f64>(%i) %y = cast<u8>(%a)"));
}

TEST(Simplify, SinksBroadcastsBelowMaps) {
  const std::string wide = "%b = broadcast(%row) {shape=[n, 4, 6]} ";
  EXPECT_EQ(Simplified(wide + "%y = add(%x, %b)"), "add(x, row)");
  EXPECT_EQ(Simplified(wide + "%y = exp(%b)"), "broadcast(exp(row))");
}

TEST(Simplify, MergesAMixedChainOfReshapesAndTransposes) {
  EXPECT_EQ(Simplified(R"(
      %a = reshape(%x) {shape=[n, 4, 2, 3]} %b = transpose(%a) {perm=[0, 2, 1, 3]}
      %c = reshape(%b) {shape=[2*n, 4, 3]} %d = transpose(%c) {perm=[0, 2, 1]}
      %y = reshape(%d) {shape=[n, 2, 3, 4]})"),
            "transpose(reshape(x))");
  EXPECT_FALSE(Simplifies("%a = transpose(%x) {perm=[0, 2, 1]} %y = reshape(%a) {shape=[n, 24]}"));
  EXPECT_EQ(Simplified("%y = transpose(%row) {perm=[2, 0, 1]}"), "reshape(row)");
}

TEST(Simplify, KeepsTheLastAxisLastThroughACopy) {
  const Graph graph = Rewritten("simplify", SimpleText(R"(
      %a = transpose(%x) {perm=[2, 1, 0]} %b = reshape(%a) {shape=[6, 4*n]}
      %y = transpose(%b) {perm=[1, 0]})"));
  EXPECT_EQ(Outline(graph), "reshape(transpose(x))");
  EXPECT_EQ(Find(graph, Op::kTranspose).attributes.GetInts("perm"), (Ints{1, 0, 2}));
}

TEST(Simplify, MovesTheNameOfACancelledTransposeToItsInput) {
  const Graph graph = Rewritten("simplify", SimpleText(R"(
      %e = exp(%x) %a = transpose(%e) {perm=[1, 2, 0]} names [a]
      %y = transpose(%a) {perm=[2, 0, 1]} names [y])"));
  EXPECT_EQ(Outline(graph), "exp(x)");
  EXPECT_EQ(graph.value(graph.outputs[0].value).names,
            (std::vector<TensorName>{{"y"}, {"a", {1, 2, 0}}}));
}

TEST(Simplify, MergesSlices) {
  const std::string reverse = " {starts=[0, 0, 5], sizes=[n, 4, 6], steps=[1, 1, -1]} ";
  EXPECT_EQ(Simplified("%a = slice(%x)" + reverse + "%y = slice(%a)" + reverse), "x");
  EXPECT_EQ(Simplified("%a = slice(%x)" + reverse +
                       "%y = slice(%a) {starts=[0, 1, 1], sizes=[n, 2, 2], steps=[1, 2, 3]}"),
            "slice(x)");
}

TEST(Simplify, SeesThroughConcats) {
  const std::string both = "%c = concat(%x, %z) {axis=0} ";
  EXPECT_EQ(
      Simplified(both + "%y = slice(%c) {starts=[n, 0, 0], sizes=[n, 4, 6], steps=[1, 1, 1]}"),
      "z");
  EXPECT_FALSE(
      Simplifies(both + "%y = slice(%c) {starts=[1, 0, 0], sizes=[n, 4, 6], steps=[1, 1, 1]}"));
  EXPECT_EQ(Simplified(both + "%y = concat(%c, f32[0, 4, 6] [], %x) {axis=0}"), "concat(x, z, x)");
}

TEST(Simplify, TurnsEvenGathersIntoSlices) {
  EXPECT_EQ(Simplified("%y = gather(%x, i64[] -1) {axis=0}"), "reshape(slice(x))");
  EXPECT_EQ(Simplified("%y = gather(%x, i64[3] [5, 3, 1]) {axis=2}"), "slice(x)");
  EXPECT_FALSE(Simplifies("%y = gather(%x, i64[3] [0, 1, 3]) {axis=2}"));
  EXPECT_FALSE(Simplifies("%y = gather(%x, i64[3] [-1, 0, 1]) {axis=2}"));
  EXPECT_FALSE(Simplifies("%y = gather(%x, i64[] 6) {axis=2}"));
  EXPECT_EQ(
      Rewritten("simplify", SimpleText("%y = gather(%x, i64[] 0) {axis=0}")).requirements.size(),
      1);
}

TEST(Simplify, AbsorbsOnlyTheRightPadding) {
  const auto pad = [](const std::string& fill) {
    return "%a = pad(%x, f32[] " + fill + ") {low=[0, 0, 1], high=[0, 0, 2]} ";
  };
  const std::string window = "strides=[2], dilations=[1], low=[1], high=[0]}";
  const std::string conv = "%y = conv(%a, f32[2, 4, 3] random(1)) {groups=1, " + window;
  const std::string pool = "%y = pool(%a) {kind=max, window=[3], " + window;
  EXPECT_EQ(Simplified(pad("0") + conv), "conv(x, c)");
  EXPECT_EQ(Simplified(pad("-inf") + pool), "pool(x)");
  EXPECT_FALSE(Simplifies(pad("1") + conv));
  EXPECT_FALSE(Simplifies(pad("0") + pool));
}

TEST(Simplify, UnflattensAGemm) {
  const std::string gemm = R"(
      %a = reshape(%x) {shape=[4*n, 6]} %m = matmul(%a, f32[6, 2] random(1))
      %b = add(%m, f32[1, 2] random(2)) )";
  EXPECT_EQ(Simplified(gemm + "%y = reshape(%b) {shape=[n, 4, 2]}"), "add(matmul(x, c), c)");
  EXPECT_FALSE(Simplifies(gemm + "%y = reshape(%b) {shape=[n, 8]}"));
}

TEST(Simplify, MovesATransposeOfRowsAboveAProjection) {
  const std::string product = R"(
      %a = transpose(%x) {perm=[1, 0, 2]} %m = matmul(%a, f32[6, 2] random(1)) )";
  EXPECT_EQ(Simplified(product + "%y = transpose(%m) {perm=[1, 0, 2]}"), "matmul(x, c)");
  EXPECT_FALSE(Simplifies(product + "%y = transpose(%m) {perm=[0, 2, 1]}"));
  EXPECT_FALSE(Simplifies(product + "%y = reshape(%m) {shape=[4*n, 2]}"));
}

TEST(Simplify, DoesNotCrossRolesOrPins) {
  EXPECT_FALSE(Simplifies("%a = neg(%x) %y = neg(%a) role gradient"));
  EXPECT_FALSE(Simplifies("%e = exp(%z) %a = neg(%x) after [%e] %y = neg(%a)"));
  EXPECT_FALSE(Simplifies("%e = mul(%z, f32[] 1) %y = neg(%x) after [%e]"));
}

}  // namespace
}  // namespace thimble
