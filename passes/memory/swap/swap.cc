#include "passes/memory/swap/swap.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/strings/str_join.h"
#include "ir/status.h"
#include "passes/memory/swap/edit.h"
#include "passes/memory/swap/levels.h"
#include "passes/memory/swap/select.h"
#include "passes/memory/swap/triggers.h"

namespace thimble {
namespace {

absl::Status CheckNumbers(const SwapOptions& options) {
  if (options.min_ahead < 1 || options.max_ahead < options.min_ahead) {
    return Invalid("the bounds of a swap-in are ", options.min_ahead, " and ", options.max_ahead,
                   " levels, but the lower must be from 1 to the upper");
  }
  if (options.share_within.value_or(0) < 0 || options.branches.value_or(0) < 0) {
    return Invalid("a distance in levels cannot be negative");
  }
  return absl::OkStatus();
}

std::string Describe(const SwapOptions& options) {
  std::string text = absl::StrCat(
      "tensors: ", options.tensors < 0 ? "all" : absl::StrCat(options.tensors),
      "; levels ahead: ", options.min_ahead, " to ", options.max_ahead, "; trigger: ",
      options.trigger == SwapOptions::Trigger::kChainRule ? "chain rule" : "direct order");
  const auto add = [&](std::string_view label, const std::string& value) {
    if (!value.empty()) absl::StrAppend(&text, "; ", label, ": ", value);
  };
  add("starting ops", absl::StrJoin(options.from_ops, ", "));
  add("starting scope", options.from_scope);
  add("included scopes", absl::StrJoin(options.scopes, ", "));
  add("included types", absl::StrJoin(options.types, ", "));
  add("excluded scopes", absl::StrJoin(options.no_scopes, ", "));
  add("excluded types", absl::StrJoin(options.no_types, ", "));
  if (options.share_within) add("shared within", absl::StrCat(*options.share_within));
  if (options.branches) add("branches past", absl::StrCat(*options.branches));
  return text;
}

std::vector<NodeId> SwapOps(const Graph& graph) {
  std::vector<NodeId> ops;
  for (const Node& node : graph.nodes()) {
    if (node.op == Op::kSwapOut || node.op == Op::kSwapIn) {
      ops.push_back(graph.value(node.output()).producer);
    }
  }
  return ops;
}

}  // namespace

absl::StatusOr<std::vector<NodeId>> InsertSwaps(Graph& graph, const SwapOptions& options) {
  const auto start = std::chrono::steady_clock::now();
  const auto log = [&](const auto&... parts) {
    if (options.log) options.log(absl::StrCat(parts...));
  };
  RETURN_IF_ERROR(CheckNumbers(options));
  log(Describe(options));
  if (options.tensors == 0) return std::vector<NodeId>();
  if (!SwapOps(graph).empty()) {
    log("the graph already has swaps, and is left alone");
    return std::vector<NodeId>();
  }
  ASSIGN_OR_RETURN(const OpSet seeds, swapping::SelectSeeds(graph, options));
  ASSIGN_OR_RETURN(const OpSet producers, swapping::SelectProducers(graph, options));
  const Levels levels(swapping::WithLateStepsPinned(graph), seeds);
  log("levels: ", levels.size(), "; first with a gradient op: ", levels.first_gradient_level());

  const std::vector<swapping::Swap> swaps =
      swapping::ChooseSwaps(graph, levels, seeds, producers, options);
  if (!swaps.empty()) {
    ASSIGN_OR_RETURN(Graph edited, swapping::ApplySwaps(graph, swaps));
    RETURN_IF_ERROR(WithContext(swapping::VerifyNothingLost(graph, edited), "after swapping"));
    graph = std::move(edited);
  }
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  log("swapped tensors: ", swaps.size(), "; time: ", time.count(), " ms");
  return SwapOps(graph);
}

}  // namespace thimble
