#include "passes/memory/swap/levels.h"

#include <string>

#include "gtest/gtest.h"
#include "passes/testing.h"

namespace thimble {
namespace {

OpSet Ops(std::initializer_list<int> ids) {
  OpSet ops;
  for (const int id : ids) ops.insert(static_cast<NodeId>(id));
  return ops;
}

// The comments give the nodes' ids.
constexpr std::string_view kStep = R"(
  input %x: f32[2]
  input %w: f32[2]
  %scaled = neg(%w)                              # 0
  %a = abs(%x)                                   # 1
  %b = mul(%a, %scaled)                          # 2
  %aside = exp(%a)                               # 3
  %early = cos(%a) role gradient                 # 4
  %c = sub(%b, %x)                               # 5
  %dc = neg(%c) role gradient                    # 6
  %clip = abs(%dc) role update                   # 7
  %da = mul(%dc, %early) after [%clip] role gradient   # 8
  %next = sub(%w, %da) role update               # 9
  output aside %aside
  output next %next updates %w)";

TEST(Levels, TheSeedsAreTheFirstConsumersOfInputsThatAreNotState) {
  EXPECT_EQ(DefaultSeeds(Parse(kStep)), Ops({1}));
}

TEST(Levels, OpsOnPathsToGradientsMapToTheirProducersAndControlInputs) {
  const Graph graph = Parse(kStep);
  EXPECT_EQ(FindDependencies(graph, Ops({1})), (Dependencies{{NodeId{1}, {}},
                                                             {NodeId{2}, Ops({0, 1})},
                                                             {NodeId{4}, Ops({1})},
                                                             {NodeId{5}, Ops({2})},
                                                             {NodeId{6}, Ops({5})},
                                                             {NodeId{7}, Ops({6})},
                                                             {NodeId{8}, Ops({4, 6, 7})}}));
  const Dependencies later = FindDependencies(graph, Ops({5}));
  EXPECT_EQ(later.at(NodeId{5}), OpSet());
  EXPECT_FALSE(later.contains(NodeId{2}));
}

TEST(Levels, EachLevelDependsOnlyOnEarlierOnes) {
  EXPECT_EQ(SortIntoLevels({{NodeId{1}, {}},
                            {NodeId{2}, Ops({0, 1})},
                            {NodeId{3}, Ops({1})},
                            {NodeId{4}, Ops({1, 2})}}),
            (LevelSets{Ops({0, 1}), Ops({2, 3}), Ops({4})}));
  EXPECT_EQ(SortIntoLevels({}), LevelSets());
}

TEST(Levels, AMixedLevelLosesItsGradientOpsButUpdatesAreNotForward) {
  std::string text = "input %x: f32[2]";
  for (const char* name : {"a", "b", "c", "d", "e", "f"})
    text += std::string(" %") + name + " = neg(%x)";
  const Graph graph = Parse(text + R"(
    %g1 = neg(%x) role gradient %g2 = neg(%x) role gradient
    %update = neg(%x) role update %late = neg(%g1))");
  LevelSets levels = {Ops({0, 1}), Ops({2, 3, 6}), Ops({4, 5, 6, 7}), Ops({6, 7}), Ops({7, 8, 9})};
  CleanBackward(graph, levels);
  EXPECT_EQ(levels,
            (LevelSets{Ops({0, 1}), Ops({2, 3}), Ops({4, 5}), Ops({6, 7}), Ops({7, 8, 9})}));
}

TEST(Levels, WhatFollowsTheGradientsLeavesEveryLevel) {
  LevelSets levels = {Ops({5, 9}), Ops({6, 7}), Ops({7, 9}), Ops({8})};
  CleanUpdates(Parse(kStep), levels);
  EXPECT_EQ(levels, (LevelSets{Ops({5}), Ops({6}), {}, Ops({8})}));
}

TEST(Levels, EmptyLevelsGo) {
  LevelSets levels = {{}, Ops({1}), {}, {}, Ops({2, 3}), {}};
  Reindex(levels);
  EXPECT_EQ(levels, (LevelSets{Ops({1}), Ops({2, 3})}));
}

TEST(Levels, AnswerQueries) {
  const Graph graph = Parse(kStep);
  const Levels levels(graph, DefaultSeeds(graph));
  EXPECT_EQ(levels.size(), 5);
  EXPECT_EQ(levels.OpsAt(0), Ops({0, 1}));
  EXPECT_EQ(levels.OpsAt(1), Ops({2}));
  EXPECT_EQ(levels.OpsAt(5), OpSet());
  EXPECT_EQ(levels.OpsAt(-1), OpSet());
  EXPECT_EQ(levels.LevelOf(NodeId{8}), 4);
  for (const NodeId id : Ops({3, 4, 7, 9})) EXPECT_EQ(levels.LevelOf(id), -1);
  EXPECT_EQ(levels.PlaceOf(NodeId{4}), 1);
  EXPECT_EQ(levels.PlaceOf(NodeId{7}), 4);
  EXPECT_EQ(levels.PlaceOf(NodeId{3}), -1);
  EXPECT_EQ(levels.first_gradient_level(), 3);
}

TEST(Levels, WithoutGradientsPathsEndAtTheOutputs) {
  const Graph graph = Parse("input %x: f32[2] %a = neg(%x) %b = abs(%a) output b %b");
  const Levels levels(graph, DefaultSeeds(graph));
  EXPECT_EQ(levels.size(), 2);
  EXPECT_EQ(levels.first_gradient_level(), -1);
}

}  // namespace
}  // namespace thimble
