// What the tests of the passes share.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "gtest/gtest.h"
#include "ir/graph.h"
#include "ir/target.h"

namespace thimble {

// A target with no kernels, whose preferences a test sets.
struct FakeTarget : Target {
  bool channels_last = true;
  std::set<DType> missing_types = {DType::kF16, DType::kBF16};
  std::set<Op> declined;
  bool reads_narrow_weights = false;
  size_t max_epilogue = kMaxScalarInstructions;

  std::string_view name() const override { return "fake"; }
  bool PrefersChannelsLast() const override { return channels_last; }
  bool ComputesIn(DType dtype) const override { return !missing_types.contains(dtype); }
  bool Claims(const Graph&, const Node& node) const override { return !declined.contains(node.op); }
  bool AcceptsEpilogue(const Graph& graph, const Node& node, const ScalarProgram& epilogue,
                       absl::Span<const ValueId> operands) const override;
  bool ReadsNarrowWeights(const Graph&, const Node&) const override { return reads_narrow_weights; }
  absl::StatusOr<KernelChoice> ChooseKernel(const Graph&, const Node&) const override;
  int64_t PackedSize(const Packing&, DType, const Ints&) const override { return 0; }
  void Pack(const Packing&, const Tensor&, std::byte*) const override {}
};

// Requires valid text.
Graph Parse(std::string_view text);

// The graph of `text` after `passes`, a list with commas or "all" for the default pipeline. Fails
// the test unless each pass leaves a valid graph, and the last one evaluates as the first did.
Graph Rewritten(std::string_view passes, std::string_view text, const FakeTarget& target = {});

// Each output as one expression, with "; " between them. An input shows as its name, a scalar
// literal as its value, any other constant as `c`, and a fused node in brackets, as in
// `[max(add(conv(x, c), c), 0)]`.
std::string Outline(const Graph& graph);

inline std::string After(std::string_view passes, std::string_view text,
                         const FakeTarget& target = {}) {
  return Outline(Rewritten(passes, text, target));
}

// Whether the one pass says that it changed the graph of `text`, which must be the truth.
bool Fires(std::string_view pass, std::string_view text, const FakeTarget& target = {});

// The nodes of `op` that are not constant.
int Count(const Graph& graph, Op op);
// The first of them, which must exist.
const Node& Find(const Graph& graph, Op op);

// The names of the node's origins, with spaces between them.
std::string OriginsOf(const Node& node);

}  // namespace thimble
