#include "passes/testing.h"

namespace thimble {
namespace {

std::string Conv(const std::string& result, const std::string& x, int channels = 4) {
  return " %" + result + " = conv(%" + x + ", f32[4, " + std::to_string(channels) +
         ", 3, 3] random(1)) {strides=[1, 1], dilations=[1, 1], low=[1, 1], high=[1, 1], "
         "groups=1} ";
}

// `body` makes %b from the conv %a, for another conv that is averaged into %y.
Graph BetweenConvs(const std::string& body, int channels = 4) {
  return Rewritten("layout,simplify,cse",
                   "input %x: f32[n, 4, 5, 6]" + Conv("a", "x") + body + Conv("c", "b", channels) +
                       "%y = reduce(%c) {kind=mean, axes=[2, 3]} output y %y");
}

TEST(ChooseLayout, LeavesOneTransposeAtTheInput) {
  for (const char* body : {
           "%s = add(%a, f32[1, 4, 1, 1] random(2)) %r = add(%x, %s) %b = max(%r, f32[] 0)",
           "%m = reduce(%a) {kind=mean, axes=[2, 3]} %s = sigmoid(%m) %b = mul(%s, %a)",
           "%b = pad(%a, f32[] 1) {low=[0, 0, 1, 0], high=[0, 0, 0, 2]}",
           "%b = slice(%a) {starts=[0, 0, 4, 1], sizes=[n, 4, 2, 3], steps=[1, 1, -2, 1]}",
           "%b = gather(%a, i64[4] [0, 0, 1, 1]) {axis=2}",
           "%b = pool(%a) {kind=max, window=[2, 2], strides=[2, 2], dilations=[1, 1], low=[0, 0], "
           "high=[0, 0]}",
           "%u = reshape(%a) {shape=[n, 4, 5, 1, 6, 1]} %e = broadcast(%u) "
           "{shape=[n, 4, 5, 2, 6, 2]} %b = reshape(%e) {shape=[n, 4, 10, 12]}",
           "%t = transpose(%a) {perm=[0, 2, 3, 1]} %l = norm(%t) {epsilon=0.1} "
           "%u = transpose(%l) {perm=[0, 3, 1, 2]} %s = mul(%u, f32[1, 4, 1, 1] random(2)) "
           "%b = add(%s, %a)",
       }) {
    EXPECT_EQ(Count(BetweenConvs(body), Op::kTranspose), 1) << body;
  }
  EXPECT_EQ(Count(BetweenConvs("%b = concat(%x, %a) {axis=1}", 8), Op::kTranspose), 1);
}

TEST(ChooseLayout, ShufflesChannelsWithinAPixel) {
  const Graph graph = BetweenConvs(R"(
      %g = reshape(%a) {shape=[n, 2, 2, 5, 6]} %t = transpose(%g) {perm=[0, 2, 1, 3, 4]}
      %b = reshape(%t) {shape=[n, 4, 5, 6]})");
  EXPECT_EQ(Outline(graph),
            "reshape(reduce(conv(reshape(transpose(reshape(conv(transpose(x), c)))), c)))");
}

TEST(ChooseLayout, KeepsNamesInTheModelsLayout) {
  const Graph graph = BetweenConvs("%b = tanh(%a) from [act Tanh] names [activation]");
  const Node& tanh = Find(graph, Op::kMap);
  EXPECT_EQ(OriginsOf(tanh), "act");
  EXPECT_EQ(graph.value(tanh.output()).names,
            (std::vector<TensorName>{{"activation", {0, 3, 1, 2}}}));
}

TEST(ChooseLayout, ConvertsAPinnedConvAndKeepsThePin) {
  const Graph graph = Rewritten("layout", "input %x: f32[1, 4, 5, 6] %e = exp(%x)" +
                                              Conv("y", "x") + "after [%e] output y %y");
  const Node& conv = Find(graph, Op::kConv);
  EXPECT_TRUE(conv.attributes.GetFlag("channels_last"));
  EXPECT_EQ(conv.after, std::vector{Find(graph, Op::kMap).output()});
}

TEST(ChooseLayout, FollowsTheTarget) {
  FakeTarget target;
  target.channels_last = false;
  EXPECT_FALSE(
      Fires("layout", "input %x: f32[1, 4, 5, 6]" + Conv("y", "x") + "output y %y", target));
}

}  // namespace
}  // namespace thimble
