#include "ir/eval/evaluator.h"
#include "ir/testing/tensors.h"
#include "passes/testing.h"

namespace thimble {
namespace {

// `body` makes the probabilities %p from the product %s.
std::string AttentionText(const std::string& body) {
  return R"(
      input %q: f32[b, s, 2, 4] input %k: f32[b, t, 2, 4] input %v: f32[b, t, 2, 3]
      input %m: f32[b, 1, 1, t] input %keep: bool[1, 1, s, t]
      %qt = transpose(%q) {perm=[0, 2, 1, 3]} %kt = transpose(%k) {perm=[0, 2, 3, 1]}
      %vt = transpose(%v) {perm=[0, 2, 1, 3]} %s = matmul(%qt, %kt) from [scores MatMul] )" +
         body + R"(
      %o = matmul(%p, %vt) from [mix MatMul] %y = transpose(%o) {perm=[0, 2, 1, 3]} output y %y)";
}
std::string Recognized(const std::string& body) {
  return After("attention,simplify", AttentionText(body));
}

TEST(RecognizeAttention, MatchesScaleAndMask) {
  const Graph graph = Rewritten("attention,simplify", AttentionText(R"(
      %a = div(%s, f32[] 2) %b = add(%m, %a) %p = softmax(%b) from [softmax Softmax])"));
  EXPECT_EQ(Outline(graph), "attention(q, k, v, m)");
  EXPECT_EQ(OriginsOf(Find(graph, Op::kAttention)), "scores softmax mix");
}

TEST(RecognizeAttention, CombinesMasks) {
  EXPECT_EQ(Recognized("%a = add(%s, %m) %b = mul(%a, f32[] 0.5) %p = softmax(%b)"),
            "attention(q, k, v, mul(m, 0.5))");
  EXPECT_EQ(Recognized("%a = select(%keep, %s, f32[] -inf) %b = add(%a, %m) %p = softmax(%b)"),
            "attention(q, k, v, add(select(keep, 0, -inf), m))");
  EXPECT_EQ(Recognized("%a = add(%s, %m) %b = select(%keep, f32[] -3e38, %a) %p = softmax(%b)"),
            "attention(q, k, v, select(keep, -3e+38, m))");
  EXPECT_EQ(Recognized("%a = add(%s, %m) %b = max(%a, f32[] -3e38) %p = softmax(%b)"),
            "attention(q, k, v, max(m, -3e+38))");
}

TEST(RecognizeAttention, KeepsASelectedMaskHidingNan) {
  // The result must stay that of the two keys which are not hidden, also when decomposed.
  for (const char* passes : {"attention", "attention,legalize"}) {
    FakeTarget target;
    target.declined = {Op::kAttention};
    const Graph graph = Rewritten(passes, R"(
        input %q: f32[2, 1] %s = matmul(%q, f32[1, 3] [1, nan, 2])
        %a = select(bool[1, 3] [true, false, true], %s, f32[] -inf) %p = softmax(%a)
        %y = matmul(%p, f32[3, 1] [1, 2, 4]) output y %y)",
                                  target);
    EXPECT_EQ(Count(graph, Op::kSoftmax), 0);
  }
}

TEST(RecognizeAttention, MatchesTheGuardAgainstNan) {
  const Graph graph = Rewritten("attention", AttentionText(R"(
      %a = select(%keep, %s, f32[] -inf) %w = softmax(%a) %n = is_nan(%w)
      %p = select(%n, f32[] 0, %w))"));
  EXPECT_TRUE(Find(graph, Op::kAttention).attributes.GetFlag("zero_nans"));
}

TEST(RecognizeAttention, MatchesASoftmaxInAWiderType) {
  EXPECT_EQ(Recognized("%a = cast<f64>(%s) %w = softmax(%a) %p = cast<f32>(%w)"),
            "attention(q, k, v)");
  EXPECT_FALSE(
      Fires("attention", AttentionText("%a = cast<f16>(%s) %w = softmax(%a) %p = cast<f32>(%w)")));
}

TEST(RecognizeAttention, MatchesBatchedMatricesWithAMaskOfRankFour) {
  const Graph graph = Rewritten("attention", R"(
      input %m: f32[b, 1, s, s]
      input %x: f32[b, 2, s, 4] %q = reshape(%x) {shape=[2*b, s, 4]}
      %k = transpose(%q) {perm=[0, 2, 1]} %s = matmul(%q, %k)
      %a = reshape(%s) {shape=[b, 2, s, s]} %c = add(%a, %m) %d = reshape(%c) {shape=[2*b, s, s]}
      %p = softmax(%d) %y = matmul(%p, %q) output y %y)");
  EXPECT_EQ(Find(graph, Op::kAttention).inputs[3], graph.inputs()[0].value);
}

TEST(RecognizeAttention, MatchesOtherRanksAndSharedKeys) {
  for (const char* inputs : {
           "input %q: f32[3, 4] input %k: f32[4, 5] input %v: f32[5, 2] input %m: f32[1, 5]",
           "input %q: f32[n, 3, 4] input %k: f32[1, 4, 5] input %v: f32[n, 5, 2] "
           "input %m: f32[n, 3, 5]",
           "input %q: f32[n, 2, 3, 3, 4] input %k: f32[n, 2, 1, 4, 5] "
           "input %v: f32[n, 2, 1, 5, 2] input %m: f32[1, 2, 1, 3, 5]",
       }) {
    const Graph graph = Rewritten("attention", std::string(inputs) + R"(
        %s = matmul(%q, %k) %a = add(%s, %m) %p = softmax(%a) %y = matmul(%p, %v) output y %y)");
    EXPECT_EQ(Count(graph, Op::kMatMul), 0) << inputs;
  }
}

TEST(RecognizeAttention, AllowsAnEmptyBatchThatBecameTheHeads) {
  const Graph graph = Rewritten("attention", R"(
      input %x: f32[n, 3, 3] %s = matmul(%x, %x) %p = softmax(%s) %y = matmul(%p, %x) output y %y)");
  ASSERT_EQ(Count(graph, Op::kAttention), 1);
  const absl::StatusOr<std::vector<Tensor>> result =
      Evaluate(graph, RandomInputs(graph, 1, {{"n", 0}}));
  ASSERT_EQ(result.status(), absl::OkStatus());
  EXPECT_EQ(result->front().shape(), (Ints{0, 3, 3}));
}

TEST(RecognizeAttention, LeavesWhatItWouldChangeOrComputeTwice) {
  for (const char* body : {"%p = softmax(%s) output p %p", "%p = softmax(%s) output s %s",
                           "%a = select(%keep, %s, f32[] -10000) %p = softmax(%a)",
                           "%a = mul(%s, %m) %p = softmax(%a)",
                           "%w = softmax(%s) %n = is_nan(%w) %p = select(%n, f32[] 1, %w)"}) {
    EXPECT_FALSE(Fires("attention", AttentionText(body))) << body;
  }
}

}  // namespace
}  // namespace thimble
