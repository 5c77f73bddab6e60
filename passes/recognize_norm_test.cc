#include "passes/testing.h"

namespace thimble {
namespace {

// %d is x less its mean over `mean_axes`, and %r the deviation of %d over `axes`.
std::string NormText(const std::string& mean_axes, const std::string& axes,
                     const std::string& tail) {
  return "input %x: f32[n, 3, 8] input %g: f32[1, 1, 8] %m = reduce(%x) {kind=mean, axes=[" +
         mean_axes + "]} %d = sub(%x, %m) %s = mul(%d, %d) %v = reduce(%s) {kind=mean, axes=[" +
         axes + "]} %e = add(%v, weight eps f32[] 0.25) %r = sqrt(%e) " + tail + " output y %y";
}

TEST(RecognizeNorm, MatchesLayerNorm) {
  const Graph graph = Rewritten("norm", NormText("2", "2", "%y = div(%d, %r)"));
  EXPECT_EQ(Outline(graph), "norm(x)");
  EXPECT_EQ(graph.weights_read, std::set<std::string>{"eps"});
  EXPECT_EQ(After("norm", NormText("2", "2", "%i = div(f32[] 1, %r) %y = mul(%i, %d)")), "norm(x)");
  EXPECT_EQ(After("norm", NormText("2", "2", "%a = mul(%g, %d) %y = div(%a, %r)")),
            "mul(norm(x), g)");
  EXPECT_EQ(After("norm", NormText("1, 2", "1, 2", "%y = div(%d, %r)")),
            "reshape(norm(reshape(x)))");
}

TEST(RecognizeNorm, MatchesRmsNormWithASum) {
  const auto text = [](const std::string& count) {
    return "input %x: f32[n, 8] %s = mul(%x, %x) %t = reduce(%s) {kind=sum, axes=[1]} "
           "%v = div(%t, f32[] " +
           count + ") %r = sqrt(%v) %y = div(%x, %r) output y %y";
  };
  EXPECT_EQ(After("norm", text("8")), "norm(x)");
  EXPECT_FALSE(Fires("norm", text("7")));
}

TEST(RecognizeNorm, DoesNotCenterByAnotherMean) {
  EXPECT_EQ(After("norm", NormText("1", "2", "%y = div(%d, %r)")), "norm(sub(x, reduce(x)))");
}

TEST(RecognizeNorm, LeavesOtherAxesAndDividends) {
  EXPECT_FALSE(Fires("norm", NormText("1", "1", "%y = div(%d, %r)")));
  EXPECT_FALSE(Fires("norm", NormText("2", "2", "%y = div(%x, %r)")));
}

}  // namespace
}  // namespace thimble
