#include "passes/testing.h"

namespace thimble {
namespace {

TEST(FoldConstants, ComputesAChainOfLiterals) {
  EXPECT_EQ(After("fold-constants", R"(
      input %x: f32[3] %n = cast<f32>(i64[] 16) %r = sqrt(%n) %s = div(f32[] 1, %r)
      %y = mul(%x, %s) output y %y)"),
            "mul(x, 0.25)");
}

TEST(FoldConstants, LeavesWeightsLargeResultsAndSymbols) {
  EXPECT_FALSE(Fires("fold-constants", "%y = neg(weight w f32[] 2) output y %y"));
  EXPECT_FALSE(Fires("fold-constants", "%y = broadcast(f32[] 2) {shape=[100, 100]} output y %y"));
  EXPECT_FALSE(Fires("fold-constants", "input %x: f32[n] %y = iota {size=[n]} output y %y"));
}

}  // namespace
}  // namespace thimble
