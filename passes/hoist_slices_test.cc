#include "passes/testing.h"

namespace thimble {
namespace {

// A transformer layer whose result is %z.
std::string HoistText(const std::string& tail) {
  return R"(
      input %x: f32[b, s, 8] input %m: f32[1, 1, s, s]
      %h = reshape(%x) {shape=[b, s, 2, 4]} %a = attention(%h, %h, %h, %m) {scale=0.5}
      %f = reshape(%a) {shape=[b, s, 8]} %r = add(%f, %x) %n = norm(%r) {epsilon=0.1}
      %p = matmul(%n, f32[8, 8] random(1)) %g = mul(%p, f32[1, 1, 8] random(2))
      %z = add(%g, %r) )" +
         tail + " output y %y";
}

const char* const kLastToken =
    "%y = slice(%z) {starts=[0, s - 1, 0], sizes=[b, 1, 8], steps=[1, 1, 1]}";

TEST(HoistSlices, RunsALayerOnTheOneTokenThatIsRead) {
  const Graph graph = Rewritten("hoist-slices", HoistText(kLastToken));
  for (const Op op : {Op::kAttention, Op::kNorm, Op::kMatMul}) {
    EXPECT_EQ(Count(graph, op), 1);
    EXPECT_EQ(graph.shape(Find(graph, op).output())[1], 1) << Name(op);
  }
}

TEST(HoistSlices, StopsAtAValueThatIsNeededWhole) {
  const Graph graph =
      Rewritten("hoist-slices", HoistText(std::string(kLastToken) + " output n %n"));
  EXPECT_EQ(graph.shape(Find(graph, Op::kMatMul).output())[1], 1);
  EXPECT_EQ(graph.shape(Find(graph, Op::kNorm).output())[1], Dim::Symbol("s"));
}

TEST(HoistSlices, LeavesCutsOfTheLastAxisAndOfMostRows) {
  EXPECT_FALSE(
      Fires("hoist-slices",
            HoistText("%y = slice(%z) {starts=[0, 0, 0], sizes=[b, s, 1], steps=[1, 1, 1]}")));
  EXPECT_FALSE(
      Fires("hoist-slices",
            HoistText("%y = slice(%z) {starts=[0, 1, 0], sizes=[b, s - 1, 8], steps=[1, 1, 1]}")));
}

}  // namespace
}  // namespace thimble
