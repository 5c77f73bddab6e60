#include "passes/legalize.h"

#include "passes/testing.h"

namespace thimble {
namespace {

TEST(Legalize, DecomposesOnlyWhatTheTargetDeclines) {
  const char* text = "input %x: f32[n, 4] %y = softmax(%x) from [soft Softmax] output y %y";
  EXPECT_FALSE(Fires("legalize", text));
  FakeTarget target;
  target.declined = {Op::kSoftmax};
  const Graph graph = Rewritten("legalize", text, target);
  EXPECT_EQ(Count(graph, Op::kSoftmax), 0);
  for (const Node& node : graph.nodes()) EXPECT_EQ(OriginsOf(node), "soft");
}

TEST(Legalize, ComputesHalfFloatsBetweenCasts) {
  EXPECT_EQ(After("legalize", R"(
      input %x: f16[2, 2] %y = matmul(%x, f16[2, 2] random(1)) {epilogue=neg($0)} output y %y)"),
            "cast(neg(cast(cast(matmul(cast(x), c)))))");
  EXPECT_EQ(After("legalize", "input %x: f16[2] %y = less(%x, %x) output y %y"),
            "less(cast(x), cast(x))");
}

TEST(Legalize, RoundsHalfFloatsWhereTheModelSaysSoOrAResultCouldJump) {
  const auto after = [](const std::string& last) {
    return After("legalize", "input %x: f16[2, 2] %e = exp(%x) %t = transpose(%e) {perm=[1, 0]} " +
                                 last + " output y %y");
  };
  EXPECT_EQ(after("%y = neg(%t)"), "cast(neg(transpose(exp(cast(x)))))");
  EXPECT_EQ(after("%y = floor(%e)"), "cast(floor(cast(cast(exp(cast(x))))))");
  EXPECT_EQ(after("%y = less(%e, %x)"), "less(cast(cast(exp(cast(x)))), cast(x))");
  EXPECT_EQ(after("%y = cast<f32>(%e)"), "cast(cast(exp(cast(x))))");
}

TEST(Legalize, LeavesMovementCastsAndConstants) {
  EXPECT_FALSE(Fires("legalize", R"(
      input %x: f16[2] %w = neg(weight w f16[2] 1) %c = concat(%x, %w) {axis=0}
      %y = map(%c) {program=neg(cast<f32>($0))} output y %y)"));
}

TEST(Legalize, RefusesToNarrowDoubles) {
  Graph graph = Parse("input %x: f64[2] %y = exp(%x) from [e Exp] output y %y");
  FakeTarget target;
  target.missing_types = {DType::kF64};
  EXPECT_EQ(Legalize(graph, target).status(),
            absl::UnimplementedError("node 'e' (Exp): the fake target cannot compute in f64"));
}

}  // namespace
}  // namespace thimble
