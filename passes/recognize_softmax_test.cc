#include "passes/testing.h"

namespace thimble {
namespace {

std::string SoftmaxText(const std::string& max_axis, const std::string& sum_axis) {
  return "input %x: f32[n, 5] %m = reduce(%x) {kind=max, axes=[" + max_axis +
         "]} %d = sub(%x, %m) %e = exp(%d) %s = reduce(%e) {kind=sum, axes=[" + sum_axis +
         "]} %y = div(%e, %s) output y %y";
}

TEST(RecognizeSoftmax, MatchesAnyOneAxis) {
  EXPECT_EQ(After("softmax", SoftmaxText("1", "1")), "softmax(x)");
  EXPECT_EQ(After("softmax", SoftmaxText("0", "0")), "transpose(softmax(transpose(x)))");
}

TEST(RecognizeSoftmax, NeedsTheMaximumOfTheSameAxis) {
  EXPECT_FALSE(Fires("softmax", SoftmaxText("0", "1")));
  EXPECT_FALSE(Fires("softmax", R"(
      input %x: f32[n, 5] %e = exp(%x) %s = reduce(%e) {kind=sum, axes=[1]} %y = div(%e, %s)
      output y %y)"));
}

}  // namespace
}  // namespace thimble
