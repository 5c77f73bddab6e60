#include "passes/testing.h"

namespace thimble {
namespace {

std::string Text(const std::string& body) {
  return "input %x: f32[n, 4] input %r: f32[n, 4] "
         "%m = matmul(%x, f32[4, 4] random(1)) from [product MatMul] " +
         body + " output y %y";
}

const char* const kBlock = R"(
    %a = add(f32[1, 4] random(2), %m) from [bias Add] %b = add(%r, %a) from [skip Add]
    %y = max(%b, f32[] 0) from [relu Relu] names [result])";

TEST(FuseEpilogues, TakesBiasResidualAndClampInOrder) {
  const Graph graph = Rewritten("fuse-epilogues", Text(kBlock));
  EXPECT_EQ(Outline(graph), "[max(add(add(matmul(x, c), c), r), 0)]");
  const Node& matmul = Find(graph, Op::kMatMul);
  EXPECT_EQ(OriginsOf(matmul), "product bias skip relu");
  EXPECT_EQ(graph.value(matmul.output()).names, std::vector<TensorName>{{"result"}});
}

TEST(FuseEpilogues, StopsWhereTheTargetDoes) {
  FakeTarget target;
  target.max_epilogue = 1;
  EXPECT_EQ(After("fuse-epilogues", Text(kBlock), target),
            "max(add(r, [add(matmul(x, c), c)]), 0)");
}

TEST(FuseEpilogues, TakesAValueThatIsUsedTwiceInside) {
  EXPECT_EQ(After("fuse-epilogues", Text("%s = sigmoid(%m) %y = mul(%m, %s)")),
            "[mul(matmul(x, c), sigmoid(matmul(x, c)))]");
}

TEST(FuseEpilogues, ExtendsAnEpilogue) {
  EXPECT_EQ(After("fuse-epilogues", R"(
      input %x: f32[n, 4] input %g: f32[1, 4]
      %a = norm(%x, %g) {epsilon=0.1, epilogue=mul($0, $1)} %y = sub(%g, %a) output y %y)"),
            "[sub(g, mul(norm(x), g))]");
}

TEST(FuseEpilogues, GivesASharedSumToOneProducer) {
  EXPECT_EQ(After("fuse-epilogues",
                  Text("%o = matmul(%r, f32[4, 4] random(2)) %t = tanh(%o) %y = add(%m, %t)")),
            "[add(matmul(x, c), [tanh(matmul(r, c))])]");
}

TEST(FuseEpilogues, LeavesWhatOthersNeedOrWouldNotFit) {
  for (const char* body : {"%y = tanh(%m) output m %m", "%y = cast<i32>(%m)",
                           "%y = tanh(%m) role gradient", "%e = exp(%r) %y = tanh(%m) after [%e]",
                           "%s = reduce(%m) {kind=sum, axes=[1]} %y = div(%m, %s)"}) {
    EXPECT_FALSE(Fires("fuse-epilogues", Text(body))) << body;
  }
  EXPECT_FALSE(Fires("fuse-epilogues", R"(
      input %x: f32[1, 4] input %r: f32[n, 4] %m = matmul(%x, f32[4, 4] random(1))
      %y = add(%m, %r) output y %y)"));
}

}  // namespace
}  // namespace thimble
