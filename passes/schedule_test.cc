#include "passes/testing.h"

namespace thimble {
namespace {

// The origins of the nodes, in order.
std::string Scheduled(std::string_view text) {
  std::string order;
  const Graph graph = Rewritten("schedule", text);
  for (const Node& node : graph.nodes()) order += OriginsOf(node);
  return order;
}

TEST(Schedule, FinishesOneLargeBranchBeforeTheNext) {
  EXPECT_EQ(Scheduled(R"(
      input %x: f32[n, 64] %a = exp(%x) from [a Op] %b = sin(%x) from [b Op]
      %v = transpose(%a) {perm=[1, 0]} from [v Op]
      %c = reduce(%v) {kind=sum, axes=[0, 1]} from [c Op]
      %d = reduce(%b) {kind=sum, axes=[0, 1]} from [d Op] %y = add(%c, %d) from [y Op]
      output y %y)"),
            "avcbdy");
}

TEST(Schedule, RunsTheLastReaderOfALargeValueEarly) {
  EXPECT_EQ(Scheduled(R"(
      input %x: f32[8, 64] %a = exp(%x) from [a Op] %b = sin(%a) from [b Op]
      %c = cos(%b) from [c Op] %d = reduce(%c) {kind=sum, axes=[1]} from [d Op]
      %s = reduce(%a) {kind=sum, axes=[1]} from [s Op] %y = add(%d, %s) from [y Op] output y %y)"),
            "asbcdy");
}

TEST(Schedule, KeepsAControlEdge) {
  EXPECT_FALSE(Fires("schedule", R"(
      input %x: f32[8, 64] %b = sin(%x) %a = exp(%x) after [%b]
      %c = reduce(%a) {kind=sum, axes=[1]} %y = add(%c, %b) output y %y)"));
}

}  // namespace
}  // namespace thimble
