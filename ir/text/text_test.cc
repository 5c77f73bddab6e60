#include "ir/text/text.h"

#include <array>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "ir/builder.h"
#include "ir/random.h"
#include "ir/testing/random_graph.h"
#include "ir/testing/tensors.h"

namespace thimble {
namespace {

std::string Reprint(std::string_view text, const PrintOptions& options = {}) {
  const absl::StatusOr<Graph> graph = ParseGraph(text);
  return graph.ok() ? PrintGraph(*graph, options) : std::string(graph.status().message());
}

// Compares what the nodes hold, not only how they print.
void ExpectRoundTrip(const Graph& graph) {
  const std::string text = PrintGraph(graph);
  const absl::StatusOr<Graph> copy = ParseGraph(text);
  ASSERT_TRUE(copy.ok()) << copy.status() << "\n" << text;
  ASSERT_EQ(PrintGraph(*copy), text);
  for (size_t i = 0; i < graph.nodes().size(); ++i) {
    const Node& node = graph.nodes()[i];
    const Node& read = copy->nodes()[i];
    EXPECT_TRUE(read.attributes == node.attributes && read.origins == node.origins &&
                copy->value(read.output()).names == graph.value(node.output()).names)
        << "%" << i << " in\n"
        << text;
    if (node.op != Op::kConstant) continue;
    EXPECT_TRUE(*read.attributes.GetConstant("value").Load() ==
                *node.attributes.GetConstant("value").Load());
  }
}

TEST(Text, ExpandsWhatIsWrittenByHand) {
  EXPECT_EQ(Reprint(R"(
      input %x: f32[batch, 2]  # A comment.
      %y = matmul(%x, weight w f32[2, 1] 0.5, f32[] 0) {epilogue=$m = max($0, $1); neg($m)}
      %z = cast<i8>(%y) : i8[batch, 1]
      output z %z)"),
            R"(input %x: f32[batch, 2]
%0 = constant {value=weight "w" f32[2, 1] [0.5, 0.5]} : f32[2, 1]
%1 = constant {value=f32[] 0} : f32[]
%2 = matmul(%x, %0, %1) {epilogue=neg(max($0, $1))} : f32[batch, 1]
%3 = cast<i8>(%2) : i8[batch, 1]
output "z" %3
)");
}

TEST(Text, KeepsEverythingThatAGraphHolds) {
  const std::string_view text = R"ir(input %"0": f32["a b", 2] names []
input %"é\n\"#": f32[2, n] names ["x", "xt" [1, 0]]
require min(n, 4) == n for "node 'a\\' (B)"
weights_read ["a", "b c"]
%0 = norm(%"0") {epsilon=1e-05, center=1} : f32["a b", 2] role gradient from ["" Op, "b" "my.op"]
%1 = map(%0) {program=$t1 = exp($0); sub(sin($0), mul($t1, $t1))} : f32["a b", 2]
%2 = neg(%"é\n\"#") : f32[2, n] after [%1, %"0"] role update names ["t"]
output "" %2
output "y" %"0"
)ir";
  EXPECT_EQ(Reprint(text), text);
}

TEST(Text, CanLeaveOutProvenance) {
  EXPECT_EQ(
      Reprint("input %x: f32[n] names [y] require n == 1 for z %a = neg(%x) from [a B] names [c]",
              {.provenance = false}),
      "input %x: f32[n]\nrequire n == 1\n%0 = neg(%x) : f32[n]\n");
}

TEST(Text, RoundTripsRandomGraphs) {
  for (uint64_t seed = 0; seed < 200; ++seed) ExpectRoundTrip(RandomGraph(seed));
}

TEST(Text, RoundTripsAnyBitsOfEveryType) {
  Random random(1);
  Graph graph;
  Builder b(graph);
  for (int i = 0; i < static_cast<int>(DType::kBool); ++i) {
    const auto dtype = static_cast<DType>(i);
    const int64_t count = BitWidth(dtype) == 16 && IsFloat(dtype) ? 65536 : 2000;
    Tensor tensor = *Tensor::Zeros(dtype, {count});
    const uint64_t top = uint64_t{1} << (BitWidth(dtype) - 1);
    const std::array<uint64_t, 5> edges = {0, 1, top, top - 1, ~uint64_t{0}};
    for (int64_t j = 0; j < count; ++j) {
      uint64_t bits = j < std::ssize(edges) ? edges[j] : random.Bits();
      if (count == 65536) bits = j;
      std::memcpy(tensor.data() + ByteSize(dtype, j), &bits, ByteSize(dtype));
    }
    b.Literal(tensor);
  }
  b.Literal(Tensor::Of<bool>({2}, {true, false}));
  b.Norm(b.Literal(Tensor::Of<double>({3}, {INFINITY, -INFINITY, NAN})), 0.1 + 0.2, false);
  ExpectRoundTrip(graph);
}

TEST(Text, RandomElementsFollowTheirSeed) {
  const absl::StatusOr<Graph> graph = ParseGraph("%c = constant {value=f32[5] random(7)}");
  ASSERT_TRUE(graph.ok()) << graph.status();
  EXPECT_TRUE(*graph->nodes()[0].attributes.GetConstant("value").Load() ==
              RandomTensor(DType::kF32, {5}, 7));
}

TEST(Text, RefersToWeightsInFiles) {
  const std::string path = testing::TempDir() + "weights.bin";
  std::ofstream(path) << "abcd";
  const auto at = [&](std::string_view offset) {
    return absl::StrCat(R"(%0 = constant {value=weight "w" u8[2] file ")", path, "\" at ", offset,
                        "} : u8[2]\n");
  };
  const absl::StatusOr<Graph> graph = ParseGraph(at("2"));
  ASSERT_TRUE(graph.ok()) << graph.status();
  EXPECT_EQ(PrintGraph(*graph), at("2"));
  EXPECT_TRUE(*graph->nodes()[0].attributes.GetConstant("value").Load() ==
              Tensor::Of<uint8_t>({2}, {'c', 'd'}));
  EXPECT_TRUE(absl::StrContains(Reprint(at("3")), "takes 2 bytes at 3"));
  EXPECT_TRUE(absl::StrContains(Reprint(at("-1")), "takes 2 bytes at -1"));
  std::remove(path.c_str());
  EXPECT_TRUE(absl::StartsWith(Reprint(at("0")), "1:44: "));
}

TEST(Text, SaysWhereAndWhatIsWrong) {
  std::string deep = "%y = map(%x) {program=";
  for (int i = 0; i < 100000; ++i) deep += "neg(";
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"return %x",
       "2:1: expected input, output, require, weights_read or a label, but found 'return'"},
      {"%y = frob(%x)", "2:6: expected the name of an op, but found 'frob'"},
      {"%y = neg(%y)", "2:10: %y is not defined"},
      {"%x = neg(%x)", "2:1: %x is defined twice"},
      {"%y = neg(%x", "2:12: expected ',' or ')', but found the end"},
      {"%y = add(%x)", "2:6: expected 2 operands, but found 1"},
      {"%y = not(%x)", "2:6: not does not take (f32)"},
      {"%y = neg(%x) : f32[3]", "2:6: the result is f32[2], not f32[3]"},
      {"%y = neg(%x) role hero", "2:19: expected forward, gradient or update, but found 'hero'"},
      {"%y = sort(%x) {up=1}", "2:16: sort has no attribute 'up'"},
      {"%y = sort(%x) {axis=0, axis=0}", "2:24: attribute 'axis' is given twice"},
      {"%y = sort(%x) {axis=0.5}", "2:21: expected a 64-bit integer, but found '0.5'"},
      {"%y = sort(%x)", "2:6: sort(f32[2]): attribute 'axis' is missing"},
      {"%y = matmul(%x) {epilogue=neg($0)}", "2:6: matmul(f32[2]): wrong number of inputs"},
      {"%y = map(%x) {program=neg($1)}", "2:27: there is no $1 among 1 inputs"},
      {"%y = map(%x) {program=neg($t)}", "2:27: $t is not defined"},
      {"%y = map(%x) {program=neg($0, $0, $0, $0)}", "2:23: neg takes 1 operands, not 4"},
      {deep, "2:151: a program has at most 32 instructions"},
      {"%y = neg(i8[] 128)", "2:15: expected a value that i8 can hold, but found '128'"},
      {"%y = neg(u8[] -1)", "2:15: expected a value that u8 can hold, but found '-1'"},
      {"%y = neg(f16[] 1e9)", "2:16: expected a value that f16 can hold, but found '1e9'"},
      {"%y = neg(f32[2] [1])", "2:17: expected 2 elements, but found 1"},
      {"%y = neg(f32[n] 1)", "2:10: a constant cannot have the symbolic type f32[n]"},
      {"%y = neg(f32[99999, 99999] 1)",
       "2:28: a constant of more than 2^24 elements must list them"},
      {"input %y: f32[-1]", "2:11: the shape [-1] has a negative size"},
      {"output \"y %x", "2:8: a quoted name has no closing quote"},
  };
  for (const auto& [line, message] : cases) {
    EXPECT_EQ(Reprint(absl::StrCat("input %x: f32[2]\n", line)), message);
  }
}

TEST(Text, DamagedTextIsRefusedOrIsAGraph) {
  Random random(1);
  int refused = 0;
  for (uint64_t seed = 0; seed < 40; ++seed) {
    const std::string text = PrintGraph(RandomGraph(seed));
    const auto anywhere = [&] { return random.Int(0, std::ssize(text) - 1); };
    for (int i = 0; i < 25; ++i) {
      std::string damaged = text;
      damaged.replace(anywhere(), random.Int(0, 3), text.substr(anywhere(), random.Int(0, 3)));
      if (random.OneIn(4)) damaged.resize(anywhere());
      if (const absl::StatusOr<Graph> graph = ParseGraph(damaged); graph.ok()) {
        EXPECT_EQ(Reprint(PrintGraph(*graph)), PrintGraph(*graph));
      } else {
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 300);
}

}  // namespace
}  // namespace thimble
