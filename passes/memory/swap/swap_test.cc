#include "passes/memory/swap/swap.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "gtest/gtest.h"
#include "ir/eval/evaluator.h"
#include "ir/random.h"
#include "ir/testing/tensors.h"
#include "passes/memory/swap/edit.h"
#include "passes/testing.h"
#include "passes/train/random_model.h"
#include "passes/train/step.h"

namespace thimble {
namespace {

using enum SwapOptions::Trigger;

// The levels are those of the lines.
constexpr std::string_view kChain = R"(
  input %x: f32[2]
  %a = tanh(%x) from ["enc/a" Tanh]
  %b = softmax(%a) from ["enc/b" Softmax]
  %c = tanh(%b) from ["dec/c" Tanh]
  %d = sin(%c) from ["dec/d" Sin]
  %gd = cos(%d) role gradient from ["gd" Grad]
  %gc = mul(%gd, %c) role gradient from ["gc" Grad]
  %gb = mul(%gc, %b) role gradient from ["gb" Grad]
  %idle = neg(%gb) role gradient from ["idle" Grad]
  %ga = mul(%idle, %a) role gradient from ["ga" Grad]
  output ga %ga)";

// Each swap-in as `producer@trigger`. Checks the results and the place of each added op.
std::string Swaps(std::string_view text, const SwapOptions& options) {
  const Graph original = Parse(text);
  Graph graph = original;
  const absl::StatusOr<std::vector<NodeId>> added = InsertSwaps(graph, options);
  if (!added.ok()) return std::string(added.status().message());
  EXPECT_EQ(std::ssize(*added), Count(graph, Op::kSwapOut) + Count(graph, Op::kSwapIn));
  const std::vector<Tensor> inputs = RandomInputs(graph, 1);
  EXPECT_EQ(*Evaluate(graph, inputs), *Evaluate(original, inputs));
  std::vector<std::string> ins;
  for (const NodeId id : *added) {
    const Node& node = graph.node(id);
    const ValueId follows = node.op == Op::kSwapOut ? node.inputs[0] : node.after.at(0);
    for (size_t i = Index(graph.value(follows).producer) + 1; i < Index(id); ++i) {
      const Op between = graph.nodes()[i].op;
      EXPECT_TRUE(between == Op::kSwapOut || between == Op::kSwapIn || IsView(between));
    }
    if (node.op == Op::kSwapOut) continue;
    EXPECT_EQ(graph.producer(node.inputs[0])->op, Op::kSwapOut);
    ins.push_back(absl::StrCat(OriginsOf(node), "@", OriginsOf(*graph.producer(follows))));
  }
  return absl::StrJoin(ins, " ");
}

TEST(InsertSwaps, DirectOrderCountsBackFromTheConsumer) {
  EXPECT_EQ(Swaps(kChain, {.trigger = kDirectOrder}), "dec/c@gd enc/b@gc enc/a@idle");
  EXPECT_EQ(Swaps(kChain, {.min_ahead = 3, .trigger = kDirectOrder}), "enc/b@dec/d enc/a@gc");
}

TEST(InsertSwaps, TheChainRuleWalksForwardToAGradientOpWithinTheBounds) {
  EXPECT_EQ(Swaps(kChain, {}), "dec/c@gd enc/b@gc enc/a@gb");
  EXPECT_EQ(Swaps(kChain, {.tensors = 1, .min_ahead = 4}), "enc/a@gd");
  EXPECT_EQ(Swaps(kChain, {.tensors = 1, .max_ahead = 1}), "enc/a@idle");
}

TEST(InsertSwaps, TakesTheEarliestTensorsOrNone) {
  EXPECT_EQ(Swaps(kChain, {.tensors = 2}), "enc/b@gc enc/a@gb");
  EXPECT_EQ(Swaps(kChain, {.tensors = 0}), "");
}

TEST(InsertSwaps, StartsAtAnOpOrAScope) {
  EXPECT_EQ(Swaps(kChain, {.from_ops = {"enc/b"}}), "dec/c@gd enc/b@gc");
  EXPECT_EQ(Swaps(kChain, {.from_scope = "dec/"}), "dec/c@gd");
}

TEST(InsertSwaps, IncludesAndExcludesScopesAndTypes) {
  EXPECT_EQ(Swaps(kChain, {.scopes = {"enc"}}), "enc/b@gc enc/a@gb");
  EXPECT_EQ(Swaps(kChain, {.types = {"Tanh"}, .no_scopes = {"enc"}}), "dec/c@gd");
  EXPECT_EQ(Swaps(kChain, {.scopes = {"dec"}, .types = {"softmax"}}), "dec/c@gd enc/b@gc");
  EXPECT_EQ(Swaps(kChain, {.no_types = {"Tanh"}}), "enc/b@gc");
}

TEST(InsertSwaps, RefusesWhatMatchesNothingAndBadNumbers) {
  EXPECT_EQ(Swaps(kChain, {.from_ops = {"enc"}}), "the starting op 'enc' matches no op");
  EXPECT_EQ(Swaps(kChain, {.from_scope = "x"}), "the starting scope 'x' matches no op");
  EXPECT_EQ(Swaps(kChain, {.from_scope = "g"}),
            "the starting ops and scope match no op of the forward pass");
  EXPECT_EQ(Swaps(kChain, {.scopes = {"enc", "x"}}), "the included scope 'x' matches no op");
  EXPECT_EQ(Swaps(kChain, {.types = {"Conv"}}), "the included type 'Conv' matches no op");
  EXPECT_EQ(Swaps(kChain, {.no_scopes = {"x"}}), "the excluded scope 'x' matches no op");
  EXPECT_EQ(Swaps(kChain, {.no_types = {"Conv"}}), "the excluded type 'Conv' matches no op");
  EXPECT_TRUE(Swaps(kChain, {.min_ahead = 0}).starts_with("the bounds"));
  EXPECT_TRUE(Swaps(kChain, {.min_ahead = 3, .max_ahead = 2}).starts_with("the bounds"));
  EXPECT_TRUE(Swaps(kChain, {.share_within = -1}).starts_with("a distance"));
}

TEST(InsertSwaps, CloseConsumersShareASwapInEvenThroughViews) {
  constexpr std::string_view kText = R"(
    input %x: f32[2, 2]
    %a = tanh(%x) from ["a" Tanh]
    %t = transpose(%a) {perm=[1, 0]}
    %b = sin(%t) from ["b" Sin]
    %g0 = cos(%b) role gradient from ["g0" Grad]
    %g1 = mul(%g0, %a) role gradient from ["g1" Grad]
    %g2 = mul(%g1, %t) role gradient from ["g2" Grad]
    %g3 = neg(%g2) role gradient from ["g3" Grad]
    %g4 = mul(%g3, %a) role gradient
    output g4 %g4)";
  EXPECT_EQ(Swaps(kText, {.trigger = kDirectOrder}), "a@g0 a@g1 a@g3");
  EXPECT_EQ(Swaps(kText, {.trigger = kDirectOrder, .share_within = 2}), "a@g0 a@g3");
  EXPECT_EQ(Swaps(kText, {.trigger = kDirectOrder, .share_within = 3}), "a@g0");
  // Those whose copies would be in memory together always share one.
  EXPECT_EQ(Swaps(kText, {.min_ahead = 2, .trigger = kDirectOrder}), "a@b a@g2");
}

TEST(InsertSwaps, SwapsALongSkipOnlyPastTheThreshold) {
  constexpr std::string_view kText = R"(
    input %x: f32[2]
    %skip = tanh(%x) from ["skip" Tanh]
    %down = sin(%skip)
    %low = sin(%down)
    %up = sin(%low) from ["up" Sin]
    %y = add(%up, %skip)
    output y %y)";
  EXPECT_EQ(Swaps(kText, {}), "");
  EXPECT_EQ(Swaps(kText, {.branches = 4}), "");
  EXPECT_EQ(Swaps(kText, {.branches = 3}), "skip@up");
}

TEST(InsertSwaps, AConsumerThatCleaningRemovedHasItsPlaceBeforeCleaning) {
  EXPECT_EQ(Swaps(R"(
    input %x: f32[2]
    %a = tanh(%x) from ["a" Tanh]
    %b = sin(%a) from ["b" Sin]
    %c = sin(%b) from ["c" Sin]
    %d = sin(%c) from ["d" Sin]
    %mixed = mul(%c, %a) role gradient
    %g = cos(%d) role gradient
    %y = mul(%g, %mixed) role gradient
    output y %y)",
                  {.tensors = 1, .trigger = kDirectOrder}),
            "a@c");
}

TEST(InsertSwaps, ARecomputationGetsItsOperandWhenItRunsAndNotWhenItCould) {
  EXPECT_EQ(Swaps(R"(
    input %x: f32[2]
    %a = tanh(%x) from ["a" Tanh]
    %b = sin(%a)
    %c = sin(%b)
    %g0 = cos(%c) role gradient
    %g1 = neg(%g0) role gradient from ["g1" Grad]
    %again = sub(%a, %b) role gradient
    %y = mul(%g1, %again) role gradient
    output y %y)",
                  {.tensors = 1, .trigger = kDirectOrder}),
            "a@g1");
}

TEST(InsertSwaps, AnOpThatNothingNeedsIsNoTrigger) {
  EXPECT_EQ(Swaps(R"(
    input %x: f32[2]
    %a = tanh(%x) from ["a" Tanh]
    %b = sin(%a)
    %g = cos(%b) role gradient from ["g" Grad]
    %dead = abs(%b) role gradient
    %y = mul(%g, %a) role gradient
    output y %y)",
                  {.trigger = kDirectOrder}),
            "a@g");
}

TEST(InsertSwaps, LogsAndLeavesAGraphWithSwapsAlone) {
  std::vector<std::string> lines;
  const SwapOptions options = {.no_types = {"Sin"},
                               .log = [&](std::string_view line) { lines.emplace_back(line); }};
  Graph graph = Parse(kChain);
  EXPECT_EQ(InsertSwaps(graph, options)->size(), 6);
  ASSERT_EQ(lines.size(), 3);
  EXPECT_EQ(lines[0],
            "tensors: all; levels ahead: 1 to 10000; trigger: chain rule; excluded types: Sin");
  EXPECT_EQ(lines[1], "levels: 9; first with a gradient op: 4");
  EXPECT_TRUE(lines[2].starts_with("swapped tensors: 3; time: "));
  EXPECT_TRUE(InsertSwaps(graph, options)->empty());
  EXPECT_EQ(lines.back(), "the graph already has swaps, and is left alone");
  EXPECT_EQ(Count(graph, Op::kSwapOut), 3);
}

TEST(VerifyNothingLost, NoticesAStepThatNoOutputNeedsAnyMore) {
  const Graph graph = Parse(kChain);
  Graph edited = graph;
  EXPECT_EQ(swapping::VerifyNothingLost(graph, edited), absl::OkStatus());
  edited.node(NodeId{8}).inputs[0] = edited.node(NodeId{6}).output();
  EXPECT_FALSE(swapping::VerifyNothingLost(graph, edited).ok());
}

TEST(InsertSwaps, RandomTrainingStepsKeepTheirResults) {
  int swapped = 0;
  for (uint64_t seed = 0; seed < 60; ++seed) {
    const absl::StatusOr<TrainingStep> step =
        BuildTrainingStep(RandomModel(seed, false), RandomStepSpec(seed), FakeTarget());
    if (!step.ok()) continue;
    Random random(seed);
    SwapOptions options = {.min_ahead = random.Pick({1, 1, 3}),
                           .max_ahead = random.Pick({3, 100}),
                           .trigger = random.Pick({kDirectOrder, kChainRule})};
    if (random.OneIn(2)) options.share_within = random.Pick({0, 5});
    if (random.OneIn(2)) options.branches = random.Pick({0, 2});
    Graph graph = step->graph;
    const absl::StatusOr<std::vector<NodeId>> added = InsertSwaps(graph, options);
    ASSERT_EQ(added.status(), absl::OkStatus()) << "seed " << seed;
    swapped += added->empty() ? 0 : 1;
    const std::vector<Tensor> inputs = FirstInputs(*step, seed);
    ASSERT_EQ(Evaluate(graph, inputs), Evaluate(step->graph, inputs)) << "seed " << seed;
  }
  EXPECT_GT(swapped, 20);
}

}  // namespace
}  // namespace thimble
