#include "passes/testing.h"

namespace thimble {
namespace {

TEST(Unfuse, SplitsProgramsAndEpilogues) {
  EXPECT_EQ(After("unfuse", R"(
      input %x: f32[2, 2] input %b: f32[1, 2]
      %m = matmul(%x, %x, %b) {epilogue=tanh(add($0, $1))}
      %y = map(%m, %b) {program=sub($1, neg($0))} output y %y)"),
            "sub(b, neg(tanh(add(matmul(x, x), b))))");
}

TEST(Unfuse, KeepsTheShapeThatAnIgnoredOperandGave) {
  EXPECT_EQ(After("unfuse", R"(
      input %x: f32[n, 2] input %b: f32[1, 2] %y = map(%x, %b) {program=neg($1)} output y %y)"),
            "broadcast(neg(b))");
}

TEST(Unfuse, LeavesSingleOps) {
  EXPECT_FALSE(Fires("unfuse", "input %x: f32[2] %y = add(%x, %x) output y %y"));
}

}  // namespace
}  // namespace thimble
