#include "passes/schedule.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "passes/views.h"

namespace thimble {
namespace {

using Order = std::vector<NodeId>;

// What a node means for memory. Views and constants are not steps, and own no bytes.
struct Task {
  bool is_step = false;
  bool is_output = false;  // Its bytes stay live to the end.
  double bytes = 0;
  int depth = 0;                // The most steps on a path to it.
  NodeId owner = kNoNode;       // The step whose bytes its result lies in.
  std::vector<NodeId> needs;    // The nodes that must come first, deepest first.
  std::vector<NodeId> reads;    // The steps whose bytes a step reads, once each.
  std::vector<NodeId> readers;  // The converse.
};

class Scheduler {
 public:
  explicit Scheduler(const Graph& graph) : tasks_(graph.nodes().size()) {
    const std::vector<ValueId> results = graph.Roots();
    live_ = Ancestors(graph, results);
    for (const NodeId id : live_) AddTask(graph, id);
    for (const ValueId result : results) {
      const NodeId id = graph.value(result).producer;
      if (id == kNoNode) continue;
      roots_.push_back(id);
      if (task(id).owner != kNoNode) task(task(id).owner).is_output = true;
    }
  }

  // No one heuristic wins on every graph, so this tries three. The first keeps a result close to
  // its use, and so in the cache, and wins a tie.
  Order Best() const {
    const Order depth_first = Complete({});
    Order best = depth_first;
    for (Order& order : std::vector{Complete(Greedy(depth_first)), Complete(live_)}) {
      if (Peak(order) < Peak(best)) best = std::move(order);
    }
    return best;
  }

  Order Complete(Order preferred) const {
    std::erase_if(preferred, [&](NodeId id) { return !task(id).is_step; });
    preferred.insert(preferred.end(), roots_.begin(), roots_.end());
    Order order;
    std::vector<bool> reached(tasks_.size());
    std::vector<std::pair<NodeId, size_t>> path;
    const auto reach = [&](NodeId id) {
      if (!reached[Index(id)]) path.emplace_back(id, 0);
      reached[Index(id)] = true;
    };
    for (const NodeId root : preferred) {
      reach(root);
      while (!path.empty()) {
        auto& [id, next] = path.back();
        if (next < task(id).needs.size()) {
          reach(task(id).needs[next++]);
        } else {
          order.push_back(id);
          path.pop_back();
        }
      }
    }
    return order;
  }

 private:
  Task& task(NodeId id) { return tasks_[Index(id)]; }
  const Task& task(NodeId id) const { return tasks_[Index(id)]; }

  void AddTask(const Graph& graph, NodeId id) {
    const Node& node = graph.node(id);
    Task& added = task(id);
    added.is_step = !IsView(node.op) && !graph.value(node.output()).is_constant;
    const std::vector<ValueId> binders = graph.BindersOf(node);
    for (const auto* edges : {&node.inputs, &node.after, &binders}) {
      for (const ValueId x : *edges) {
        const NodeId producer = graph.value(x).producer;
        if (producer == kNoNode) continue;
        added.needs.push_back(producer);
        added.depth = std::max(added.depth, task(producer).depth);
        const NodeId owner = task(producer).owner;
        if (edges != &node.inputs || owner == kNoNode) continue;
        if (!added.is_step) {
          added.owner = owner;
        } else if (task(owner).readers.empty() || task(owner).readers.back() != id) {
          added.reads.push_back(owner);
          task(owner).readers.push_back(id);
        }
      }
    }
    // A deep operand goes first, as the others would lie idle while it is computed.
    std::ranges::stable_sort(added.needs, std::greater<>(),
                             [&](NodeId need) { return task(need).depth; });
    if (!added.is_step) return;
    ++added.depth;
    added.owner = id;
    added.bytes = TypicalBytes(graph.type(node.output()));
  }

  // Always takes the ready node that adds the fewest live bytes, and of those the first in `base`.
  Order Greedy(const Order& base) const {
    struct Progress {
      size_t position = 0;
      size_t missing = 0;
      size_t unread = 0;
      double growth = 0;
      bool done = false;
      std::vector<NodeId> needed_by;
    };
    std::vector<Progress> progress(tasks_.size());
    // A node is pushed again when its growth falls, and its stale entries are skipped.
    using Entry = std::tuple<double, size_t, NodeId>;
    std::priority_queue<Entry, std::vector<Entry>, std::greater<>> ready;
    const auto offer = [&](NodeId id) {
      const Progress& node = progress[Index(id)];
      if (node.missing == 0) ready.emplace(node.growth, node.position, id);
    };
    const auto credit_last_reader = [&](NodeId owner) {
      if (progress[Index(owner)].unread != 1 || task(owner).is_output) return;
      for (const NodeId reader : task(owner).readers) {
        if (progress[Index(reader)].done) continue;
        progress[Index(reader)].growth -= task(owner).bytes;
        offer(reader);
      }
    };
    for (size_t i = 0; i < base.size(); ++i) {
      const Task& node = task(base[i]);
      progress[Index(base[i])] = {i, node.needs.size(), node.readers.size(), node.bytes};
      for (const NodeId need : node.needs) progress[Index(need)].needed_by.push_back(base[i]);
      offer(base[i]);
    }

    Order order;
    while (!ready.empty()) {
      const NodeId id = std::get<NodeId>(ready.top());
      ready.pop();
      if (std::exchange(progress[Index(id)].done, true)) continue;
      order.push_back(id);
      credit_last_reader(id);
      for (const NodeId owner : task(id).reads) {
        --progress[Index(owner)].unread;
        credit_last_reader(owner);
      }
      for (const NodeId user : progress[Index(id)].needed_by) {
        --progress[Index(user)].missing;
        offer(user);
      }
    }
    return order;
  }

  double Peak(const Order& order) const {
    std::vector<size_t> times_read(tasks_.size());
    double live = 0;
    double peak = 0;
    for (const NodeId id : order) {
      live += task(id).bytes;
      peak = std::max(peak, live);
      for (const NodeId owner : task(id).reads) {
        const bool is_last = ++times_read[Index(owner)] == task(owner).readers.size();
        if (is_last && !task(owner).is_output) live -= task(owner).bytes;
      }
    }
    return peak;
  }

  std::vector<Task> tasks_;
  Order live_;
  Order roots_;
};

}  // namespace

double TypicalBytes(const TensorType& type) {
  // Any value that makes a symbolic axis count as large will do.
  constexpr int64_t kTypicalSize = 128;
  auto bytes = static_cast<double>(ByteSize(type.dtype));
  for (const Dim& dim : type.shape) {
    std::set<std::string> symbols;
    dim.CollectSymbols(symbols);
    DimValues sizes;
    for (const std::string& symbol : symbols) sizes[symbol] = kTypicalSize;
    bytes *= static_cast<double>(std::max<int64_t>(dim.Substitute(sizes).lower_bound(), 0));
  }
  return bytes;
}

std::vector<NodeId> CompleteOrder(const Graph& graph, std::vector<NodeId> preferred) {
  return Scheduler(graph).Complete(std::move(preferred));
}

absl::StatusOr<bool> Schedule(Graph& graph) {
  const Order order = Scheduler(graph).Best();
  if (order.size() == graph.nodes().size() && std::ranges::is_sorted(order)) return false;
  graph = Reorder(graph, order);
  return true;
}

}  // namespace thimble
