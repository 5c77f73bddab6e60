#include "passes/train/parameters.h"

#include "absl/strings/str_join.h"
#include "gmock/gmock.h"
#include "passes/train/testing.h"

namespace thimble {
namespace {

using ::testing::HasSubstr;

// The names of the trained weights, or the error.
std::string Chosen(const std::string& text, const std::vector<std::string>& only = {},
                   const std::vector<std::string>& frozen = {}) {
  const TrainableModel model = {Parse(text), {"mean"}};
  const auto names = ChooseParameters(model, NamedWeights(model.graph), only, frozen);
  return names.ok() ? absl::StrJoin(*names, " ") : std::string(names.status().message());
}

const std::string kLayers = R"(input %x: f32[n, 2]
    %a = matmul(%x, weight "body.w" f32[2, 2] random(1)) %b = sub(%a, weight mean f32[1, 2] 0)
    %c = gather(%b, weight order i64[2] [1, 0]) {axis=1}
    %d = matmul(%c, weight "head.w" f32[2, 2] random(2)) %e = add(%d, weight "head.b[0]" f32[] 0)
    %low = less(%e, weight threshold f32[1, 2] 0) from ["test" Less] %y = select(%low, f32[] 0, %e)
    %other = mul(%y, weight unused f32[] 2) output y %y output other %other)";

TEST(Parameters, AreTheFloatWeightsThatAGradientReachesExceptStatistics) {
  EXPECT_EQ(Chosen(kLayers), "body.w head.b[0] head.w");
}

TEST(Parameters, FollowThePatterns) {
  EXPECT_EQ(Chosen(kLayers, {"head.*"}), "head.b[0] head.w");
  EXPECT_EQ(Chosen(kLayers, {"head.*"}, {"*.w"}), "head.b[0]");
  EXPECT_EQ(Chosen(kLayers, {}, {"head.b[0]"}), "body.w head.w");
  EXPECT_THAT(Chosen(kLayers, {}, {"tail.*"}),
              HasSubstr("the pattern 'tail.*' matches none of the 7 weights, such as 'body.w'"));
}

TEST(Parameters, MustExist) {
  EXPECT_THAT(Chosen(kLayers, {"mean"}), HasSubstr("nothing would be trained"));
  EXPECT_THAT(Chosen(kLayers, {"threshold"}),
              HasSubstr("node 'test' (Less): less has no gradient"));
}

TEST(Parameters, ThatRoundingCutsOffAreAnErrorUnlessFrozen) {
  const std::string model = R"(input %x: f32[n, 2] %a = matmul(%x, weight v f32[2, 2] random(1))
      %r = round(%a) from ["quantize" Round] %i = cast<i8>(%r) %f = cast<f32>(%i)
      %y = matmul(%f, weight w f32[2, 2] random(2)) output y %y)";
  EXPECT_THAT(Chosen(model),
              HasSubstr("node 'quantize' (Round): round has no gradient, so the weight 'v'"));
  EXPECT_EQ(Chosen(model, {}, {"v"}), "w");
}

TEST(Parameters, OfSixteenBitsKeepSmallUpdates) {
  StepRunner step(*StepOf("input %x: f16[1] %y = add(%x, weight w f16[] 1024) output y %y",
                          {.loss = {.kind = LossSpec::Kind::kModelOutput}}));
  ASSERT_EQ(step.Run().status(), absl::OkStatus());
  EXPECT_EQ(step.Parameter("w").dtype(), DType::kF32);
  EXPECT_EQ(step.Parameter("w").GetAsDouble(0), 1024 - 0x1p-6);
}

}  // namespace
}  // namespace thimble
