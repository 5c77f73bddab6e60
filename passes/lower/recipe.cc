#include "passes/lower/recipe.h"

#include <algorithm>
#include <cstdlib>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "ir/eval/evaluator.h"
#include "ir/status.h"

namespace thimble {
namespace {

bool PassesBoxes(Op op) {
  return op == Op::kMap || op == Op::kConcat || op == Op::kPad || (IsView(op) && op != Op::kUnfold);
}

Ints Sizes(const Node& node, std::string_view key) {
  return Evaluate(node.attributes.GetDims(key), {});
}

// The part of `box` that lies in an operand of `shape` whose first element lands at `origin`.
std::optional<Box> Overlap(Box box, const Ints& origin, const Ints& shape) {
  for (size_t i = 0; i < shape.size(); ++i) {
    const int64_t end = std::min(box.end(i) - origin[i], shape[i]);
    box.starts[i] = std::max<int64_t>(box.starts[i] - origin[i], 0);
    box.sizes[i] = end - box.starts[i];
    if (box.sizes[i] <= 0) return std::nullopt;
  }
  return box;
}

// Appends the smallest box that is one run of a dense array of `shape`, and holds its elements from
// `first` to `last`. Returns where that run starts and its length.
std::pair<int64_t, int64_t> AppendRun(absl::Span<const int64_t> shape, int64_t first, int64_t last,
                                      Box& box) {
  int64_t stride = ElementCount(shape);
  std::pair<int64_t, int64_t> run = {0, stride};
  for (const int64_t size : shape) {
    const bool is_inside = run.second > stride;
    stride /= size;
    box.starts.push_back(is_inside ? 0 : first / stride % size);
    box.sizes.push_back(is_inside ? size : last / stride - first / stride + 1);
    if (!is_inside) run = {first / stride * stride, box.sizes.back() * stride};
  }
  return run;
}

// A reshape merges and splits axes within groups. With each group as one axis, the operand's box is
// `operand_runs`, and holds the box `result_runs`, which is `result` and holds what was asked for.
struct Regrouped {
  Box operand, operand_runs, result_runs, result;
};

Regrouped Regroup(absl::Span<const int64_t> from, absl::Span<const int64_t> to, const Box& box) {
  Regrouped boxes;
  const auto append = [](std::pair<int64_t, int64_t> run, Box& runs) {
    runs.starts.push_back(run.first);
    runs.sizes.push_back(run.second);
  };
  while (!from.empty() || !to.empty()) {
    size_t i = from.empty() ? 0 : 1;
    size_t j = to.empty() ? 0 : 1;
    while (ElementCount(from.first(i)) != ElementCount(to.first(j))) {
      ++(ElementCount(from.first(i)) < ElementCount(to.first(j)) ? i : j);
    }
    int64_t first = 0;
    int64_t last = 0;
    for (size_t k = 0; k < j; ++k) {
      const size_t axis = boxes.result.sizes.size() + k;
      first = first * to[k] + box.starts[axis];
      last = last * to[k] + box.end(axis) - 1;
    }
    const auto run = AppendRun(to.first(j), first, last, boxes.result);
    append(run, boxes.result_runs);
    append(AppendRun(from.first(i), run.first, run.first + run.second - 1, boxes.operand),
           boxes.operand_runs);
    from.remove_prefix(i);
    to.remove_prefix(j);
  }
  return boxes;
}

Box BoxBeforeSlice(const Node& node, Box box) {
  const Ints starts = Sizes(node, "starts");
  const Ints& steps = node.attributes.GetInts("steps");
  for (size_t i = 0; i < starts.size(); ++i) {
    const int64_t first = starts[i] + box.starts[i] * steps[i];
    const int64_t last = starts[i] + (box.end(i) - 1) * steps[i];
    box.starts[i] = std::min(first, last);
    box.sizes[i] = std::abs(last - first) + 1;
  }
  return box;
}

// What `box` of the node's result reads of each input, if anything.
std::vector<std::optional<Box>> OperandBoxes(const Graph& graph, const Node& node, const Box& box) {
  const auto shape_of = [&](ValueId x) { return Evaluate(graph.shape(x), {}); };
  std::vector<std::optional<Box>> boxes;
  switch (node.op) {
    case Op::kReshape:
      return {Regroup(shape_of(node.inputs[0]), shape_of(node.output()), box).operand};
    case Op::kTranspose: {
      const Ints inverse = InversePermutation(node.attributes.GetInts("perm"));
      return {Box{Permute(box.starts, inverse), Permute(box.sizes, inverse)}};
    }
    case Op::kSlice:
      return {BoxBeforeSlice(node, box)};
    case Op::kPad:
      return {Overlap(box, Sizes(node, "low"), shape_of(node.inputs[0])), Box{}};
    case Op::kConcat: {
      const int64_t axis = node.attributes.GetInt("axis");
      Ints origin(box.sizes.size());
      for (const ValueId part : node.inputs) {
        boxes.push_back(Overlap(box, origin, shape_of(part)));
        origin[axis] += graph.shape(part)[axis].value();
      }
      return boxes;
    }
    default:
      for (const ValueId x : node.inputs) {
        Box read = Box::Whole(shape_of(x));
        for (size_t i = 0; i < read.sizes.size(); ++i) {
          if (read.sizes[i] == 1) continue;
          read.starts[i] = box.starts[i];
          read.sizes[i] = box.sizes[i];
        }
        boxes.emplace_back(std::move(read));
      }
      return boxes;
  }
}

absl::StatusOr<Tensor> ApplySlice(const Node& node, const Box& box, const Tensor& x) {
  if (x.shape() == box.sizes &&
      std::ranges::all_of(node.attributes.GetInts("steps"), [](int64_t n) { return n > 0; })) {
    return x;
  }
  const Ints& steps = node.attributes.GetInts("steps");
  Shape starts;
  for (int i = 0; i < x.rank(); ++i) starts.emplace_back(steps[i] < 0 ? x.shape()[i] - 1 : 0);
  return EvaluateOp(Op::kSlice,
                    {{"starts", starts}, {"sizes", ToShape(box.sizes)}, {"steps", steps}}, {x});
}

// `box` of the node's result, from the OperandBoxes that there are.
absl::StatusOr<Tensor> Apply(const Graph& graph, const Node& node, const Box& box,
                             absl::Span<const Tensor> operands) {
  switch (node.op) {
    case Op::kReshape: {
      const Regrouped boxes = Regroup(Evaluate(graph.shape(node.inputs[0]), {}),
                                      Evaluate(graph.shape(node.output()), {}), box);
      ASSIGN_OR_RETURN(const Tensor runs, Crop(operands[0].Reshaped(boxes.operand_runs.sizes),
                                               boxes.operand_runs, boxes.result_runs));
      return Crop(runs.Reshaped(boxes.result.sizes), boxes.result, box);
    }
    case Op::kSlice:
      return ApplySlice(node, box, operands[0]);
    case Op::kPad:
      if (operands.size() == 2) {
        Shape low = node.attributes.GetDims("low");
        Shape high = low;
        for (size_t i = 0; i < low.size(); ++i) {
          low[i] = Max(low[i] - box.starts[i], 0);
          high[i] = box.sizes[i] - operands[0].shape()[i] - low[i];
        }
        return EvaluateOp(Op::kPad, {{"low", low}, {"high", high}}, operands);
      }
      [[fallthrough]];  // The box holds only the fill.
    case Op::kBroadcast:
      return EvaluateOp(Op::kBroadcast, {{"shape", ToShape(box.sizes)}}, operands);
    default:
      return EvaluateOp(node.op, node.attributes, operands);
  }
}

// The evaluator holds an op's operands and result, and may hold each once more as doubles.
int64_t BytesToComputeWhole(const Graph& graph, ValueId value) {
  int64_t bytes = 0;
  for (const NodeId id : Ancestors(graph, {value})) {
    const ValueId result = graph.node(id).output();
    const int64_t count = ElementCount(graph.shape(result)).upper_bound();
    bytes += graph.value(result).is_constant ? ByteSize(graph.type(result).dtype, count) : 0;
    const Op op = graph.node(id).op;
    if (op == Op::kConstant || op == Op::kIota || PassesBoxes(op)) continue;
    bytes += 2 * ByteSize(DType::kF64, count);
    if (op == Op::kGather) continue;
    for (const ValueId x : graph.node(id).inputs) {
      bytes += 2 * ByteSize(DType::kF64, ElementCount(graph.shape(x)).upper_bound());
    }
  }
  return bytes;
}

}  // namespace

Recipe::Recipe(const Graph& graph, ValueId value) : graph_(&graph) {
  // Depth first, so that a weight is read just before its first use.
  absl::flat_hash_map<ValueId, int> positions;
  std::vector<Entry> path;
  const auto enter = [&](ValueId x) {
    path.push_back({graph.producer(x), Evaluate(graph.shape(x), {})});
  };
  for (enter(value); !path.empty();) {
    Entry& top = path.back();
    const Node& node = *top.node;
    if (PassesBoxes(node.op) && top.inputs.size() < node.inputs.size()) {
      const ValueId x = node.inputs[top.inputs.size()];
      if (const auto found = positions.find(x); found != positions.end()) {
        top.inputs.push_back(found->second);
      } else {
        enter(x);
      }
      continue;
    }
    if (!PassesBoxes(node.op) && node.op != Op::kConstant) {
      kept_bytes_ += BytesToComputeWhole(graph, node.output());
    }
    positions[node.output()] = static_cast<int>(entries_.size());
    entries_.push_back(std::move(top));
    path.pop_back();
  }
}

std::vector<Recipe::Demand> Recipe::Demands(const Box& box) const {
  std::vector<Demand> demands(entries_.size());
  demands.back().box = box;
  for (size_t i = entries_.size(); i-- > 0;) {
    Demand& demand = demands[i];
    if (!demand.box || entries_[i].inputs.empty()) continue;
    demand.inputs = OperandBoxes(*graph_, *entries_[i].node, *demand.box);
    for (size_t k = 0; k < demand.inputs.size(); ++k) {
      const std::optional<Box>& read = demand.inputs[k];
      if (!read) continue;
      Demand& input = demands[entries_[i].inputs[k]];
      input.box = input.box ? Hull(*input.box, *read) : *read;
      ++input.readers;
    }
  }
  return demands;
}

absl::StatusOr<Tensor> Recipe::ComputeLeaf(Entry& entry, const Box& box) {
  const Node& node = *entry.node;
  if (node.op == Op::kConstant) {
    return WithContext(ReadBox(node.attributes.GetConstant("value"), box), Describe(node.origins));
  }
  if (!entry.whole) {
    ASSIGN_OR_RETURN(entry.whole, EvaluateConstant(*graph_, node.output()));
  }
  return Crop(*entry.whole, Box::Whole(entry.shape), box);
}

absl::StatusOr<Tensor> Recipe::Compute(const Box& box) {
  std::vector<Demand> demands = Demands(box);
  std::vector<std::optional<Tensor>> results(entries_.size());
  for (size_t i = 0; i < entries_.size(); ++i) {
    Entry& entry = entries_[i];
    const Demand& demand = demands[i];
    if (!demand.box) continue;
    if (entry.inputs.empty()) {
      ASSIGN_OR_RETURN(results[i], ComputeLeaf(entry, *demand.box));
      continue;
    }
    std::vector<Tensor> operands;
    for (size_t k = 0; k < entry.inputs.size(); ++k) {
      if (!demand.inputs[k]) continue;
      const int input = entry.inputs[k];
      ASSIGN_OR_RETURN(operands.emplace_back(),
                       Crop(*results[input], *demands[input].box, *demand.inputs[k]));
      if (--demands[input].readers == 0) results[input].reset();
    }
    ASSIGN_OR_RETURN(results[i], WithContext(Apply(*graph_, *entry.node, *demand.box, operands),
                                             Describe(entry.node->origins)));
  }
  return *std::move(results.back());
}

int64_t Recipe::Bytes(const Entry& entry, const Box& box) const {
  return ByteSize(graph_->type(entry.node->output()).dtype, ElementCount(box.sizes));
}

int64_t Recipe::PeakBytes(const Box& box) const {
  std::vector<Demand> demands = Demands(box);
  int64_t live = 0;
  int64_t peak = 0;
  for (size_t i = 0; i < entries_.size(); ++i) {
    const Entry& entry = entries_[i];
    const Demand& demand = demands[i];
    if (!demand.box) continue;
    live += Bytes(entry, *demand.box);
    int64_t copies = 0;
    int64_t freed = 0;
    for (size_t k = 0; k < entry.inputs.size(); ++k) {
      if (!demand.inputs[k]) continue;
      Demand& input = demands[entry.inputs[k]];
      const int64_t read = Bytes(entries_[entry.inputs[k]], *demand.inputs[k]);
      if (demand.inputs[k] != input.box) copies += read;
      if (entry.node->op == Op::kReshape && read > Bytes(entry, *demand.box)) copies += read;
      if (--input.readers == 0) freed += Bytes(entries_[entry.inputs[k]], *input.box);
    }
    peak = std::max(peak, live + copies);
    live -= freed;
  }
  return peak;
}

}  // namespace thimble
