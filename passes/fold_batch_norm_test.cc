#include "passes/testing.h"

namespace thimble {
namespace {

const char* const kConv = R"(
    input %x: f32[n, 2, 5] input %dynamic: f32[1, 3, 1]
    %c = conv(%x, weight w f32[3, 2, 3] random(1))
        {strides=[1], dilations=[1], low=[0], high=[0], groups=1} from [conv Conv] )";

TEST(FoldBatchNorm, LeavesOneBiasAndReadsNoWeight) {
  const Graph graph = Rewritten("fold-batch-norm", std::string(kConv) + R"(
      %a = add(%c, weight bias f32[1, 3, 1] random(2))
      %b = sub(%a, weight mean f32[1, 3, 1] random(3))
      %s = mul(weight scale f32[1, 3, 1] random(4), %b)
      %y = add(%s, weight shift f32[1, 3, 1] random(5)) output y %y)");
  EXPECT_EQ(Outline(graph), "add(conv(x, c), c)");
  EXPECT_EQ(OriginsOf(Find(graph, Op::kConv)), "conv");
  EXPECT_TRUE(graph.weights_read.empty());
}

TEST(FoldBatchNorm, ScalesTheColumnsOfAMatMul) {
  EXPECT_EQ(After("fold-batch-norm", R"(
      input %x: f32[n, 3, 3] %m = matmul(%x, f32[3, 3] random(1))
      %s = mul(%m, f32[1, 1, 3] random(2)) %y = div(%s, f32[] 3) output y %y)"),
            "matmul(x, c)");
}

TEST(FoldBatchNorm, NeedsAFinitePerChannelConstantAndOneUse) {
  for (const char* tail :
       {"%y = mul(%c, f32[1, 1, 3] random(2))", "%y = mul(%c, %dynamic)", "%y = mul(%c, f32[] inf)",
        "%y = div(%c, f32[] 0)", "%y = mul(%c, f32[] -3e38)",
        "%a = add(%c, f32[] 12582912) %y = sub(%a, f32[] 12582912)", "%y = sub(f32[] 1, %c)",
        "%y = div(f32[] 1, %c)", "%y = mul(%c, f32[] 2) output c %c"}) {
    EXPECT_FALSE(Fires("fold-batch-norm", std::string(kConv) + tail + " output y %y")) << tail;
  }
}

}  // namespace
}  // namespace thimble
