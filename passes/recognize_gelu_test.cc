#include "passes/testing.h"

namespace thimble {
namespace {

std::string GeluText(const std::string& body) {
  return "input %x: f32[n, 7] input %z: f32[n, 7] " + body + " output y %y";
}

const char* const kErf = "%u = div(%x, f32[] 1.4142135) %e = erf(%u) %p = add(%e, f32[] 1) ";

TEST(RecognizeGelu, MatchesTheErfFormInAnyAssociation) {
  for (const char* tail :
       {"%m = mul(%x, %p) %y = mul(%m, f32[] 0.5)", "%m = mul(f32[] 0.5, %p) %y = mul(%x, %m)",
        "%m = div(%x, weight two f32[] 2) %y = mul(%p, %m)"}) {
    EXPECT_EQ(After("gelu", GeluText(std::string(kErf) + tail)), "gelu(x)") << tail;
  }
}

TEST(RecognizeGelu, MatchesTheTanhFormExpandedOrFactored) {
  const std::string tail =
      " %t = tanh(%u) %p = add(f32[] 1, %t) %h = mul(%x, f32[] 0.5) %y = mul(%h, %p)";
  EXPECT_EQ(After("simplify,gelu", GeluText(R"(
      %a = pow(%x, f32[] 3) %b = mul(%a, f32[] 0.044715) %c = add(%x, %b)
      %u = mul(%c, f32[] 0.7978846))" + tail)),
            "gelu_tanh(x)");
  EXPECT_EQ(After("gelu", GeluText(R"(
      %a = mul(%x, f32[] 0.044715) %b = mul(%a, %x) %c = add(%b, f32[] 1)
      %d = mul(%x, f32[] 0.7978846) %u = mul(%d, %c))" +
                                   tail)),
            "gelu_tanh(x)");
}

TEST(RecognizeGelu, LeavesNearMisses) {
  EXPECT_FALSE(
      Fires("gelu", GeluText(std::string(kErf) + "%m = mul(%x, %p) %y = mul(%m, f32[] 0.501)")));
  EXPECT_FALSE(
      Fires("gelu", GeluText(std::string(kErf) + "%m = mul(%z, %p) %y = mul(%m, f32[] 0.5)")));
  EXPECT_FALSE(Fires("gelu", GeluText(R"(
      %u = div(%x, f32[] 1.414) %e = erf(%u) %p = add(%e, f32[] 1) %m = mul(%x, %p)
      %y = mul(%m, f32[] 0.5))")));
}

}  // namespace
}  // namespace thimble
