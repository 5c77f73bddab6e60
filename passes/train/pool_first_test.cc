#include "passes/train/pool_first.h"

#include "ir/eval/evaluator.h"
#include "ir/testing/tensors.h"
#include "passes/testing.h"

namespace thimble {
namespace {

std::string Swapped(const std::string& rest) {
  const Graph original = Parse(R"(input %x: f32[n, 2, 7] %r = max(%x, f32[] 0)
      %y = pool(%r) {window=[2], strides=[2], dilations=[1], high=[0], )" +
                               rest + " output y %y");
  Graph graph = original;
  EXPECT_EQ(PoolBeforeRelu(graph).status(), absl::OkStatus());
  const std::vector<Tensor> inputs = RandomInputs(graph, 1);
  EXPECT_TRUE(AllClose(*Evaluate(graph, inputs), *Evaluate(original, inputs), 0));
  return Outline(graph);
}

TEST(PoolBeforeRelu, SwapsTheTwo) { EXPECT_EQ(Swapped("kind=max, low=[1]}"), "max(pool(x), 0)"); }

TEST(PoolBeforeRelu, LeavesSumsWindowsOfPaddingAndAReluThatOthersRead) {
  EXPECT_EQ(Swapped("kind=sum, low=[1]}"), "pool(max(x, 0))");
  EXPECT_EQ(Swapped("kind=max, low=[2]}"), "pool(max(x, 0))");
  EXPECT_EQ(Swapped("kind=max, low=[1]} output r %r"), "max(x, 0); pool(max(x, 0))");
}

}  // namespace
}  // namespace thimble
