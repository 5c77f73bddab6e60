#include "passes/train/schedule_step.h"

#include <algorithm>
#include <limits>
#include <ranges>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "passes/schedule.h"
#include "passes/views.h"

namespace thimble {
namespace {

// Gives values the turn at which they are computed. The loss has turn 0, gradients have the even
// turns after it, and updates the odd ones. A value without a turn is computed on demand.
class Turns {
 public:
  Turns(const Graph& graph, ValueId seed, int64_t bytes_in_flight)
      : graph_(graph), turns_(graph.value_count(), kNone) {
    turns_[Index(seed)] = 0;
    PlaceGradients();
    FindLastReads();
    PlaceUpdates();
    DelaySums(bytes_in_flight);
    PlaceUpdates();
  }

  // Of the gradients of one turn the smallest go first, as they may free their operands.
  std::vector<NodeId> Order() const {
    std::vector<std::pair<std::pair<int, double>, NodeId>> keyed;
    for (const Node& node : graph_.nodes()) {
      const Value& value = graph_.value(node.output());
      if (turn(node.output()) == kNone) continue;
      const double bytes = node.role == Role::kGradient ? TypicalBytes(value.type) : 0;
      keyed.push_back({{turn(node.output()), bytes}, value.producer});
    }
    std::ranges::sort(keyed);
    const auto nodes = keyed | std::views::values;
    return {nodes.begin(), nodes.end()};
  }

 private:
  static constexpr int kNone = -1;

  int turn(ValueId x) const { return turns_[Index(x)]; }

  int LatestInput(const Node& node) const {
    int latest = kNone;
    for (const ValueId x : node.inputs) {
      const auto awaited = awaited_.find(x);
      latest = std::max(latest, awaited != awaited_.end() ? awaited->second : turn(x));
    }
    return latest;
  }

  void PlaceGradients() {
    for (const Node& node : graph_.nodes()) {
      const int latest = LatestInput(node);
      if (latest == kNone || node.role == Role::kUpdate) continue;
      const bool takes_turn = node.role == Role::kGradient && !IsView(node.op);
      turns_[Index(node.output())] = takes_turn ? latest + 2 : latest;
    }
  }

  // For the next value of each state, the last turn at which a gradient node reads the old.
  void FindLastReads() {
    constexpr int kNever = std::numeric_limits<int>::max();
    std::vector<int> demanded(graph_.value_count(), kNever);
    std::vector<int> last_read(graph_.value_count());
    for (const Node& node : graph_.nodes() | std::views::reverse) {
      const ValueId y = node.output();
      const int at = turn(y) != kNone ? turn(y) : demanded[Index(y)];
      if (node.role != Role::kGradient || at == kNever) continue;
      for (const ValueId x : node.inputs) {
        demanded[Index(x)] = std::min(demanded[Index(x)], at);
        int& last = last_read[Index(SourceOf(graph_, x))];
        last = std::max(last, at);
      }
    }
    for (const auto& [input, output] : graph_.state) {
      not_before_[SourceOf(graph_, graph_.outputs[output].value)] =
          last_read[Index(graph_.inputs()[input].value)];
    }
  }

  void PlaceUpdates() {
    for (const Node& node : graph_.nodes()) {
      if (node.role != Role::kUpdate || graph_.value(node.output()).is_constant) continue;
      int at = LatestInput(node);
      if (const auto state = not_before_.find(node.output()); state != not_before_.end()) {
        at = std::max(at, state->second);
      }
      turns_[Index(node.output())] = at == kNone ? kNone : at | 1;
    }
  }

  void DelaySums(int64_t bytes_in_flight) {
    std::vector<ValueId> sums;
    for (const Node& node : graph_.nodes()) {
      if (node.op == Op::kAllReduce && node.role == Role::kUpdate) sums.push_back(node.output());
    }
    std::ranges::stable_sort(sums, {}, [&](ValueId x) { return turn(x); });
    int end = std::ranges::max(turns_);
    for (size_t i = 0; i < sums.size(); ++i) {
      size_t later = i + 1;
      for (double bytes = 0; later < sums.size(); ++later) {
        bytes += TypicalBytes(graph_.type(sums[later]));
        if (bytes >= static_cast<double>(bytes_in_flight)) break;
      }
      if (later == sums.size()) end += 2;
      awaited_[sums[i]] = later < sums.size() ? turn(sums[later]) + 2 : end;
    }
  }

  const Graph& graph_;
  std::vector<int> turns_;
  absl::flat_hash_map<ValueId, int> not_before_;
  absl::flat_hash_map<ValueId, int> awaited_;  // The first turn that may read an all_reduce.
};

}  // namespace

void ScheduleStep(Graph& graph, ValueId seed, int64_t bytes_in_flight) {
  graph = Reorder(graph, CompleteOrder(graph, Turns(graph, seed, bytes_in_flight).Order()));
}

}  // namespace thimble
