#include "passes/testing.h"

namespace thimble {
namespace {

TEST(Cse, MergesEqualChainsAndKeepsTheirProvenance) {
  const Graph graph = Rewritten("cse", R"(
      input %x: f32[3]
      %a = add(%x, f32[] 1) %b = exp(%a) from [first Exp] names [b]
      %c = add(%x, f32[] 1) %d = exp(%c) from [second Exp] names [d]
      output b %b output d %d)");
  ASSERT_EQ(graph.nodes().size(), 3);
  EXPECT_EQ(OriginsOf(graph.nodes().back()), "first second");
  EXPECT_EQ(graph.value(graph.outputs[1].value).names, (std::vector<TensorName>{{"b"}, {"d"}}));
}

TEST(Cse, TellsApartWeightsZerosRolesAndPins) {
  for (const char* pair :
       {"%a = add(%x, weight u f32[] 1) %b = add(%x, weight v f32[] 1)",
        "%a = add(%x, f32[] 0.0) %b = add(%x, f32[] -0.0)",
        "%a = exp(%x) %b = exp(%x) role gradient", "%a = exp(%x) %b = exp(%x) after [%a]"}) {
    EXPECT_FALSE(Fires("cse", std::string("input %x: f32[3] ") + pair + " output a %a output b %b"))
        << pair;
  }
}

}  // namespace
}  // namespace thimble
