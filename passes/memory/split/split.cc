#include "passes/memory/split/split.h"

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "ir/status.h"
#include "passes/memory/split/choose.h"
#include "passes/memory/split/footprint.h"
#include "passes/memory/split/parts.h"

namespace thimble {
namespace {

// A round cuts each node once: a convolution may need its batch, rows and channels cut.
constexpr int kMaxRounds = 4;
// The plan's own tables take memory too, and past this many steps more than splitting would save.
constexpr int64_t kMaxParts = 1 << 15;

absl::Status CheckBounds(const Graph& graph, const DimValues& bounds) {
  std::set<std::string> symbols;
  for (const Port& input : graph.inputs()) {
    for (const Dim& size : graph.shape(input.value)) size.CollectSymbols(symbols);
  }
  for (const std::string& symbol : symbols) {
    if (!bounds.contains(symbol)) return Invalid("the size '", symbol, "' needs a bound");
  }
  return absl::OkStatus();
}

int64_t LargestStepBytes(const split::Footprint& footprint) {
  int64_t largest = 0;
  for (const Node& node : footprint.graph().nodes()) {
    largest = std::max(largest, footprint.StepBytes(node));
  }
  return largest;
}

}  // namespace

int64_t LargestStepBytes(const Graph& graph, const DimValues& bounds) {
  return LargestStepBytes(split::Footprint(graph, bounds));
}

absl::StatusOr<bool> SplitLargeSteps(Graph& graph, const Target& target, const DimValues& bounds,
                                     int64_t limit) {
  RETURN_IF_ERROR(CheckBounds(graph, bounds));
  limit = std::max<int64_t>(limit, 1);
  const int64_t max_nodes = std::ssize(graph.nodes()) + kMaxParts;
  std::optional<Graph> parts;
  for (int round = 0; round < kMaxRounds; ++round) {
    const split::Footprint footprint(parts ? *parts : graph, bounds);
    const int64_t room = max_nodes - std::ssize(footprint.graph().nodes());
    if (room <= 0 || LargestStepBytes(footprint) <= limit) break;
    const split::Choices choices = split::Choose(footprint, target, limit, room);
    if (std::ranges::none_of(choices, [](const auto& choice) { return choice.has_value(); })) break;
    ASSIGN_OR_RETURN(parts, split::BuildParts(footprint, choices));
  }
  // Under a hopeless limit, the parts of an output can be more than its step held before.
  if (!parts || LargestStepBytes(*parts, bounds) > LargestStepBytes(graph, bounds)) return false;
  graph = *std::move(parts);
  return true;
}

}  // namespace thimble
