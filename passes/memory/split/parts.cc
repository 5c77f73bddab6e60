#include "passes/memory/split/parts.h"

#include <algorithm>
#include <array>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ir/builder.h"
#include "ir/rounding.h"
#include "ir/status.h"

namespace thimble::split {
namespace {

class PartBuilder {
 public:
  PartBuilder(const Footprint& footprint, const Choices& choices)
      : footprint_(footprint),
        source_(footprint.graph()),
        choices_(choices),
        graph_(Ports(source_)),
        mapped_(source_.value_count(), kNoValue),
        streams_(choices.size()) {}

  absl::StatusOr<Graph> Run() && {
    for (size_t i = 0; i < source_.inputs().size(); ++i) {
      mapped_[Index(source_.inputs()[i].value)] = graph_.inputs()[i].value;
    }
    for (size_t index = 0; index < choices_.size(); ++index) {
      const Node& node = source_.nodes()[index];
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        if (StaysApart(node.inputs[i]))
          streams_[Producer(node.inputs[i])].readers.push_back({index, i});
      }
    }
    for (size_t index = 0; index < choices_.size() && b_.ok(); ++index) {
      if (!choices_[index]) {
        graph_.CopyNode(source_, source_.nodes()[index], mapped_);
      } else if (!choices_[index]->stays_apart) {
        Join(index);
      }
    }
    RETURN_IF_ERROR(b_.status());
    std::vector<ValueId> roots;
    roots.reserve(source_.outputs.size());
    for (const auto& [name, value] : source_.outputs) {
      graph_.outputs.push_back({name, roots.emplace_back(mapped_[Index(value)])});
    }
    // A reader may skip positions, whose parts are then unused.
    const std::vector<NodeId> used = Ancestors(graph_, roots);
    if (used.size() < graph_.nodes().size()) return Reorder(graph_, used);
    return std::move(graph_);
  }

 private:
  struct Part {
    ValueId value;
    Range range;
  };
  struct Use {
    size_t node;
    size_t input;
  };
  // The progress of a node that is split.
  struct Stream {
    int64_t done = 0;
    std::vector<Part> parts;
    std::vector<Use> readers;
  };

  // What a graph has beside its nodes and outputs.
  static Graph Ports(const Graph& source) {
    Graph graph;
    for (const auto& [name, value] : source.inputs()) {
      graph.value(graph.AddInput(name, source.type(value))).names = source.value(value).names;
    }
    graph.state = source.state;
    graph.requirements = source.requirements;
    graph.weights_read = source.weights_read;
    return graph;
  }

  // The first part that ends after `position`.
  static std::vector<Part>::iterator PartAt(std::vector<Part>& parts, int64_t position) {
    return std::ranges::upper_bound(parts, position, {},
                                    [](const Part& part) { return part.range.end; });
  }

  size_t Producer(ValueId x) const { return Index(source_.value(x).producer); }
  bool StaysApart(ValueId x) const {
    return source_.producer(x) != nullptr && choices_[Producer(x)] &&
           choices_[Producer(x)]->stays_apart;
  }

  ValueId Slice(ValueId x, const Axis& axis, Range held, Range wanted) {
    if (held.begin == wanted.begin && held.end == wanted.end) return x;
    return b_.SliceAxis(x, axis.index, axis.SizeOf({held.begin, wanted.begin}),
                        axis.SizeOf(wanted));
  }

  // Readers share the slices of a weight, and a broadcast one stays as small as it was.
  ValueId SliceConstant(ValueId x, const Axis& axis, Range range) {
    ValueId& slice = constant_slices_.try_emplace({x, axis.index, range.begin, range.end}, kNoValue)
                         .first->second;
    if (slice != kNoValue) return slice;
    const Range all = {0, axis.extent};
    const Node& producer = *source_.producer(x);
    if (producer.op != Op::kBroadcast) return slice = Slice(mapped_[Index(x)], axis, all, range);
    ValueId repeated = mapped_[Index(producer.inputs[0])];
    if (b_.rank(repeated) > 0 && b_.shape(repeated)[axis.index] != 1) {
      repeated = Slice(repeated, axis, all, range);
    }
    Shape shape = source_.shape(x);
    shape[axis.index] = range.size();
    return slice = b_.Emit(Op::kBroadcast, {repeated}, {{"shape", shape}});
  }

  // A range of `x`, whose parts must have been computed that far.
  ValueId Take(ValueId x, const Axis& axis, Range range) {
    if (source_.value(x).is_constant) return SliceConstant(x, axis, range);
    if (!StaysApart(x)) return Slice(mapped_[Index(x)], axis, {0, axis.extent}, range);
    std::vector<Part>& parts = streams_[Producer(x)].parts;
    std::vector<ValueId> pieces;
    for (auto part = PartAt(parts, range.begin);
         part != parts.end() && part->range.begin < range.end; ++part) {
      pieces.push_back(
          Slice(part->value, axis, part->range,
                {std::max(range.begin, part->range.begin), std::min(range.end, part->range.end)}));
    }
    if (pieces.size() == 1) return pieces[0];
    return b_.Emit(Op::kConcat, std::move(pieces), {{"axis", int64_t{axis.index}}});
  }

  // If the readers need little more of a part, such as the next band's halo, copies that, so that
  // the rest can die.
  void Trim(size_t index) {
    Stream& stream = streams_[index];
    const Axis& axis = choices_[index]->cut.axis;
    int64_t needed = axis.extent;
    for (const auto [reader, input] : stream.readers) {
      const Cut& cut = choices_[reader]->cut;
      const int64_t done = streams_[reader].done;
      if (done == cut.axis.extent) continue;
      needed = std::min(needed, cut.reads[input]->For({done, cut.axis.extent}).begin);
      if (needed == 0) return;
    }
    const auto found = PartAt(stream.parts, needed);
    if (found == stream.parts.end()) return;
    Part& first = *found;
    const Range rest = {needed, first.range.end};
    if (2 * rest.size() > first.range.size()) return;
    const ValueId slice = Slice(first.value, axis, first.range, rest);
    first = {b_.Emit(Op::kConcat, {slice}, {{"axis", int64_t{axis.index}}}), rest};
  }

  // Computes the node's next part, up to `end`. Its operands must be ready.
  ValueId Step(size_t index, int64_t end) {
    const Node& node = source_.nodes()[index];
    const Cut& cut = choices_[index]->cut;
    const Range range = {std::exchange(streams_[index].done, end), end};
    b_.SetOrigins(node.origins, node.role);
    const size_t count =
        node.inputs.size() -
        (cut.kind == Cut::Kind::kResult ? 0 : EpilogueOperandCount(node.attributes));
    std::vector<ValueId> operands;
    for (size_t i = 0; i < count; ++i) {
      if (!cut.reads[i]) {
        operands.push_back(mapped_[Index(node.inputs[i])]);
      } else if (const Range read = cut.reads[i]->For(range); read.size() > 0) {
        operands.push_back(Take(node.inputs[i], cut.reads[i]->axis, read));
      }
    }
    const bool is_mere_copy = node.op == Op::kConcat && operands.size() == 1 && node.after.empty();
    const ValueId part = is_mere_copy ? operands[0]
                                      : b_.Emit(node.op, std::move(operands),
                                                PartAttributes(footprint_, node, cut, range));
    if (!b_.ok()) return kNoValue;
    for (const ValueId x : node.after) {
      Node& added = graph_.node(graph_.value(part).producer);
      if (!graph_.value(part).is_constant) added.after.push_back(mapped_[Index(x)]);
    }
    for (size_t i = 0; i < count; ++i) {
      if (StaysApart(node.inputs[i])) Trim(Producer(node.inputs[i]));
    }
    return part;
  }

  struct Goal {
    size_t node;
    int64_t end;
  };

  // Of the operands that are not ready for the node's part up to `end`, the one that stood last. It
  // may depend on the others, and then pulls them as far as both need in one part.
  std::optional<Goal> Missing(size_t index, int64_t end) const {
    const Node& node = source_.nodes()[index];
    std::optional<Goal> goal;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (!StaysApart(node.inputs[i])) continue;
      const size_t producer = Producer(node.inputs[i]);
      const Range read = choices_[index]->cut.reads[i]->For({streams_[index].done, end});
      if (read.size() == 0 || read.end <= streams_[producer].done) continue;
      if (!goal || producer > goal->node) goal = {producer, read.end};
    }
    return goal;
  }

  // Where the next of the fewest equal parts that reach the goal ends.
  int64_t NextEnd(Goal goal) const {
    const Choice& choice = *choices_[goal.node];
    const int64_t done = streams_[goal.node].done;
    const int64_t size = DivideUp(goal.end - done, DivideUp(goal.end - done, choice.most));
    return std::min(done + DivideUp(size, choice.cut.step) * choice.cut.step,
                    choice.cut.axis.extent);
  }

  // Computes what the node's next part reads, and then that part. Chains are too long to recurse.
  ValueId Pull(size_t index, int64_t end) {
    std::vector<Goal> path = {{index, end}};
    while (b_.ok()) {
      const Goal top = path.back();
      if (const std::optional<Goal> missing = Missing(top.node, top.end)) {
        path.push_back({missing->node, NextEnd(*missing)});
        continue;
      }
      const Range range = {streams_[top.node].done, top.end};
      const ValueId part = Step(top.node, top.end);
      path.pop_back();
      if (path.empty()) return part;
      streams_[top.node].parts.push_back({part, range});
    }
    return kNoValue;
  }

  ValueId Concatenate(std::vector<ValueId> parts, int64_t axis) {
    if (parts.size() == 1) return parts[0];
    return b_.Emit(Op::kConcat, std::move(parts), {{"axis", axis}, {"eager", int64_t{1}}});
  }

  ValueId Combine(const Node& node, ValueId total, ValueId part) {
    const std::string kind = node.attributes.Has("kind") ? node.attributes.GetString("kind") : "";
    const ScalarOp op = kind == "prod"  ? ScalarOp::kMul
                        : kind == "min" ? ScalarOp::kMin
                        : kind == "max" ? ScalarOp::kMax
                                        : ScalarOp::kAdd;
    return b_.Emit(Op::kMap, {total, part}, {{"program", ScalarProgram::Of(op, b_.dtype(part))}});
  }

  // What PartAttributes left out.
  ValueId FinishReduction(const Node& node, ValueId total) {
    const Attributes& attributes = node.attributes;
    if (attributes.Has("kind") && attributes.GetString("kind") == "mean") {
      const Dim count =
          ElementCount(Permute(ReducedShape(source_, node), attributes.GetInts("axes")));
      return b_.Div(total, b_.Cast(b_.DimScalar(count), b_.dtype(total)));
    }
    if (!attributes.Has("epilogue")) return total;
    std::vector<ValueId> operands = {total};
    for (const ValueId x : absl::MakeSpan(node.inputs).last(EpilogueOperandCount(attributes))) {
      operands.push_back(mapped_[Index(x)]);
    }
    return b_.Emit(Op::kMap, std::move(operands), {{"program", attributes.GetProgram("epilogue")}});
  }

  void Join(size_t index) {
    const Node& node = source_.nodes()[index];
    const Choice& choice = *choices_[index];
    const Cut& cut = choice.cut;
    std::vector<ValueId> parts;
    std::array<std::vector<ValueId>, 3> gradients;
    for (int64_t begin = 0; begin < cut.axis.extent && b_.ok(); begin += choice.chunk) {
      const Range range = {begin, std::min(begin + choice.chunk, cut.axis.extent)};
      const ValueId part = Pull(index, range.end);
      if (cut.kind == Cut::Kind::kGradients) {
        Dim start = 0;
        for (int i = 0; i < 3; ++i) {
          Shape shape = source_.shape(node.inputs[i]);
          shape[0] = cut.axis.SizeOf(range);
          gradients[i].push_back(b_.SliceAxis(part, 0, start, ElementCount(shape)));
          start = start + ElementCount(shape);
        }
      } else if (cut.kind == Cut::Kind::kReduction && !parts.empty()) {
        parts[0] = Combine(node, parts[0], part);
      } else {
        parts.push_back(part);
      }
    }
    for (const auto& some : gradients) parts.insert(parts.end(), some.begin(), some.end());
    const ValueId whole = cut.kind == Cut::Kind::kReduction
                              ? FinishReduction(node, parts[0])
                              : Concatenate(std::move(parts), cut.axis.index);
    if (b_.ok() && b_.type(whole) != source_.type(node.output())) {
      b_.Fail(
          absl::InternalError(absl::StrCat("splitting ", Name(node.op), " turned ",
                                           source_.type(node.output()), " into ", b_.type(whole))));
    }
    if (!b_.ok()) return;
    mapped_[Index(node.output())] = whole;
    graph_.value(whole).names = source_.value(node.output()).names;
  }

  const Footprint& footprint_;
  const Graph& source_;
  const Choices& choices_;
  Graph graph_;
  Builder b_{graph_};
  std::vector<ValueId> mapped_;  // Each value of the source that exists whole.
  std::vector<Stream> streams_;
  absl::flat_hash_map<std::tuple<ValueId, int, int64_t, int64_t>, ValueId> constant_slices_;
};

}  // namespace

absl::StatusOr<Graph> BuildParts(const Footprint& footprint, const Choices& choices) {
  return PartBuilder(footprint, choices).Run();
}

}  // namespace thimble::split
