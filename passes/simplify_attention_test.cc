#include "passes/testing.h"

namespace thimble {
namespace {

std::string HeadsText(const std::string& body) {
  return "input %q: f32[b, s, 6, 4] input %k: f32[b, t, 6, 4] input %g: f32[b, t, 2, 4] " + body +
         " output y %y";
}

TEST(SimplifyAttention, AbsorbsScalesThroughViews) {
  EXPECT_EQ(After("simplify-attention,simplify", HeadsText(R"(
      %f = reshape(%q) {shape=[b, s, 24]} %a = mul(%f, f32[] 0.5)
      %r = reshape(%a) {shape=[b, s, 6, 4]} %d = div(%k, f32[] 3)
      %y = attention(%r, %d, %k) {scale=2.0})")),
            "attention(q, k, k)");
}

TEST(SimplifyAttention, LeavesAScaleThatTheValuesShare) {
  EXPECT_FALSE(Fires("simplify-attention",
                     HeadsText("%a = mul(%k, f32[] 0.5) %y = attention(%q, %a, %a) {scale=1.0}")));
}

TEST(SimplifyAttention, TurnsRepeatedHeadsIntoGroups) {
  EXPECT_EQ(After("simplify-attention,simplify", HeadsText(R"(
      %t = transpose(%g) {perm=[0, 2, 1, 3]} %u = reshape(%t) {shape=[b, 2, 1, t, 4]}
      %e = broadcast(%u) {shape=[b, 2, 3, t, 4]} %r = reshape(%e) {shape=[b, 6, t, 4]}
      %h = transpose(%r) {perm=[0, 2, 1, 3]} %y = attention(%q, %h, %h) {scale=1.0})")),
            "attention(q, g, g)");
}

TEST(SimplifyAttention, FindsRepeatedHeadsBehindAScale) {
  EXPECT_EQ(After("simplify-attention,simplify", HeadsText(R"(
      %u = reshape(%g) {shape=[b, t, 2, 1, 4]} %e = broadcast(%u) {shape=[b, t, 2, 3, 4]}
      %v = reshape(%e) {shape=[b, t, 6, 4]} %t = transpose(%v) {perm=[0, 2, 3, 1]}
      %a = mul(%t, f32[] 0.5) %h = transpose(%a) {perm=[0, 3, 1, 2]}
      %y = attention(%q, %h, %v) {scale=1.0})")),
            "attention(q, g, g)");
}

TEST(SimplifyAttention, LeavesHeadsThatAreTiledInstead) {
  EXPECT_FALSE(Fires("simplify-attention", HeadsText(R"(
      %u = reshape(%g) {shape=[b, t, 1, 2, 4]} %e = broadcast(%u) {shape=[b, t, 3, 2, 4]}
      %h = reshape(%e) {shape=[b, t, 6, 4]} %y = attention(%q, %h, %h) {scale=1.0})")));
}

TEST(SimplifyAttention, ShrinksTheMask) {
  const std::string tail = " {shape=[b, 6, s, t]} %y = attention(%q, %k, %k, %e) {scale=1.0}";
  EXPECT_EQ(
      After("simplify-attention", HeadsText("input %m: f32[b, 1, 1, t] %e = broadcast(%m)" + tail)),
      "attention(q, k, k, m)");
  EXPECT_EQ(After("simplify-attention", HeadsText("%e = broadcast(f32[] 0)" + tail)),
            "attention(q, k, k)");
}

}  // namespace
}  // namespace thimble
