#include "passes/testing.h"

namespace thimble {
namespace {

TEST(DeadCode, RemovesUnusedNodesAndKeepsInputs) {
  const Graph graph = Rewritten("dead-code", R"(
      input %x: f32[3] input %unused: f32[2]
      %a = exp(%unused) %b = neg(%a) %y = abs(%x) output y %y)");
  EXPECT_EQ(graph.nodes().size(), 1);
  EXPECT_EQ(graph.inputs().size(), 2);
}

TEST(DeadCode, KeepsWhatIsOnlyWaitedFor) {
  EXPECT_FALSE(
      Fires("dead-code", "input %x: f32[3] %a = exp(%x) %y = abs(%x) after [%a] output y %y"));
}

}  // namespace
}  // namespace thimble
