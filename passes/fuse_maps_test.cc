#include "absl/strings/str_cat.h"
#include "passes/testing.h"

namespace thimble {
namespace {

std::string MapsText(const std::string& body) {
  return "input %x: f32[n, 4] input %row: f32[1, 4] " + body + " output y %y";
}

TEST(FuseMaps, MergesADiamond) {
  EXPECT_EQ(After("fuse-maps", MapsText("%a = neg(%x) %b = exp(%a) %c = abs(%a) %y = sub(%b, %c)")),
            "[sub(exp(neg(x)), abs(neg(x)))]");
}

TEST(FuseMaps, KeepsASmallOperandsChainApart) {
  EXPECT_EQ(
      After("fuse-maps", MapsText("%a = neg(%row) %b = exp(%a) %c = mul(%x, %b) %y = abs(%c)")),
      "[abs(mul(x, [exp(neg(row))]))]");
}

TEST(FuseMaps, LeavesConstantsAndSharedValues) {
  EXPECT_FALSE(Fires("fuse-maps", MapsText("%a = exp(weight w f32[1, 4] 1) %y = mul(%row, %a)")));
  EXPECT_FALSE(Fires("fuse-maps", MapsText(R"(
      %a = exp(%x) %s = reduce(%a) {kind=sum, axes=[1]} %y = div(%a, %s))")));
}

TEST(FuseMaps, SplitsAtTheLimitsOfAProgram) {
  const auto chain = [](int length, const std::string& op, const std::string& operand) {
    std::string text = "%0 = neg(%x)";
    for (int i = 1; i < length; ++i) {
      absl::StrAppend(&text, " %", i, " = ", op, "(%", i - 1, operand, ")");
    }
    return MapsText(absl::StrCat(text, " %y = neg(%", length - 1, ")"));
  };
  const auto maps = [](const std::string& text) {
    return Count(Rewritten("fuse-maps", text), Op::kMap);
  };
  EXPECT_EQ(maps(chain(kMaxScalarInstructions - 1, "sin", "")), 1);
  EXPECT_EQ(maps(chain(kMaxScalarInstructions, "sin", "")), 2);
  EXPECT_EQ(maps(chain(kMaxScalarInputs, "add", ", f32[] 1")), 1);
  EXPECT_EQ(maps(chain(kMaxScalarInputs + 1, "add", ", f32[] 1")), 2);
}

}  // namespace
}  // namespace thimble
