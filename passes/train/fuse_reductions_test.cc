#include "passes/train/fuse_reductions.h"

#include "ir/eval/evaluator.h"
#include "ir/testing/tensors.h"
#include "passes/testing.h"

namespace thimble {
namespace {

std::string Fused(const std::string& rest, const FakeTarget& target = {}) {
  const Graph original = Parse("input %x: f32[n, 3] input %m: f32[1, 3] %p = mul(%x, %m) " + rest);
  Graph graph = original;
  EXPECT_EQ(FuseReductions(graph, target).status(), absl::OkStatus());
  const std::vector<Tensor> inputs = RandomInputs(graph, 1);
  EXPECT_TRUE(AllClose(*Evaluate(graph, inputs), *Evaluate(original, inputs)));
  return Outline(graph);
}

const std::string kSum = "%y = reduce(%p) {kind=sum, axes=[0]} output y %y";

TEST(FuseReductions, TakesInAMapThatNothingElseReads) {
  EXPECT_EQ(Fused(kSum), "map_reduce(x, m)");
  EXPECT_EQ(Fused(kSum + " output p %p"), "reduce(mul(x, m)); mul(x, m)");
}

TEST(FuseReductions, LeavesOtherKindsAndWhatTheTargetDeclines) {
  EXPECT_EQ(Fused("%y = reduce(%p) {kind=prod, axes=[0]} output y %y"), "reduce(mul(x, m))");
  FakeTarget target;
  target.declined = {Op::kMapReduce};
  EXPECT_EQ(Fused(kSum, target), "reduce(mul(x, m))");
}

}  // namespace
}  // namespace thimble
