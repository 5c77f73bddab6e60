#include "passes/train/recompute.h"

#include "ir/eval/evaluator.h"
#include "ir/testing/tensors.h"
#include "passes/train/testing.h"

namespace thimble {
namespace {

// The gradient's ops after the pass.
std::string Recomputed(const std::string& rest, int64_t min_bytes = 0) {
  const Graph original = Parse(R"(input %x: f32[16, 16] input %s: f32[1, 16]
      %a = matmul(%x, %x) %b = mul(%a, %s) %r = max(%b, f32[] 0) )" +
                               rest + " output y %y");
  Graph graph = original;
  RecomputeCheapValues(graph, min_bytes);
  const std::vector<Tensor> inputs = RandomInputs(graph, 1);
  EXPECT_TRUE(AllClose(*Evaluate(graph, inputs), *Evaluate(original, inputs), 0));
  return OpsOf(graph, Role::kGradient);
}

TEST(Recompute, MapsOfAValueThatIsKeptAnyway) {
  EXPECT_EQ(Recomputed("%y = matmul(%r, %a) role gradient"), "map map matmul");
  EXPECT_EQ(Recomputed(R"(%n = norm(%a) {epsilon=0.1} %t = transpose(%n) {perm=[1, 0]}
      %y = matmul(%t, %a) role gradient)"),
            "norm matmul");
}

TEST(Recompute, NothingThatWouldKeepAnotherValueOrIsSmall) {
  EXPECT_EQ(Recomputed("%y = matmul(%r, %x) role gradient"), "matmul");
  EXPECT_EQ(Recomputed("%y = matmul(%r, %a) role gradient", 2048), "matmul");
}

TEST(Recompute, NoSumOfThreeLargeValues) {
  EXPECT_EQ(Recomputed(R"(%c = matmul(%a, %x) %d = add(%r, %c) %e = add(%d, %x)
      %f = matmul(%a, %c) role gradient %y = matmul(%e, %f) role gradient)"),
            "matmul matmul");
}

TEST(Recompute, AStoredValueFromMapsOfItsOwn) {
  EXPECT_EQ(Recomputed("%g = matmul(%r, %a) role gradient %y = mul(%g, %b) role gradient"),
            "map map matmul map map");
}

}  // namespace
}  // namespace thimble
