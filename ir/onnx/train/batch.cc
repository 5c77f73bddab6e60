#include "ir/onnx/train/batch.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ir/builder.h"
#include "ir/onnx/idioms.h"
#include "ir/onnx/random_bits.h"
#include "ir/status.h"
#include "ir/training.h"

namespace thimble {
namespace {

template <typename T>
std::vector<T> Prepend(const T& first, std::vector<T> rest) {
  rest.insert(rest.begin(), first);
  return rest;
}

// The attributes of the same op on operands with one more axis in front, of size `batch`.
Attributes ShiftAxes(const Node& node, const Dim& batch) {
  Attributes attributes = node.attributes;
  const auto shifted = [&](std::string_view key) {
    Ints axes = attributes.GetInts(key);
    for (int64_t& axis : axes) ++axis;
    return axes;
  };
  const auto prepend = [&](std::string_view key, const Dim& first) {
    attributes.Set(key, Prepend(first, attributes.GetDims(key)));
  };
  if (attributes.Has("axis")) attributes.Set("axis", attributes.GetInt("axis") + 1);
  if (node.op == Op::kReduce) attributes.Set("axes", shifted("axes"));
  if (node.op == Op::kTranspose) attributes.Set("perm", Prepend(int64_t{0}, shifted("perm")));
  if (node.op == Op::kSlice) {
    prepend("starts", 0);
    prepend("sizes", batch);
    attributes.Set("steps", Prepend(int64_t{1}, attributes.GetInts("steps")));
  }
  if (node.op == Op::kPad) {
    prepend("low", 0);
    prepend("high", 0);
  }
  return attributes;
}

// A value that differs between examples is "batched". It is kept "merged": the examples follow each
// other along its first axis, so [1, C] becomes [batch, C], and the graph looks like one exported
// with a symbolic batch. An op that works along that axis sees it "stacked", as [batch, 1, C].
class Batcher {
 public:
  Batcher(const Graph& single, const TrainingNotes& notes, Dim batch)
      : single_(single),
        notes_(notes),
        batch_(std::move(batch)),
        mapped_(single.value_count(), kNoValue),
        batched_(single.value_count()) {}

  absl::StatusOr<Graph> Run() && {
    graph_.requirements = single_.requirements;
    graph_.weights_read = single_.weights_read;
    for (const auto& [name, value] : single_.inputs()) {
      batched_[Index(value)] = name != kRandomKeyInput;
      const auto& [dtype, shape] = single_.type(value);
      Map(value, b_.Input(name, {dtype, IsBatched(value) ? MergedShape(shape) : shape}));
    }
    std::vector<ValueId> roots;
    roots.reserve(single_.outputs.size());
    for (const Port& output : single_.outputs) roots.push_back(output.value);
    for (const NodeId id : Ancestors(single_, roots)) {
      const Node& node = single_.node(id);
      Convert(node);
      RETURN_IF_ERROR(WithContext(b_.status(), Describe(node.origins)));
    }
    for (const auto& [name, value] : single_.outputs) {
      const bool stacks = IsBatched(value) && First(value) != 1;
      b_.Output(name, stacks ? Stacked(value) : Own(value));
    }
    RETURN_IF_ERROR(b_.status());
    return std::move(graph_);
  }

 private:
  // These take values of the single graph.

  bool IsBatched(ValueId x) const { return batched_[Index(x)]; }
  ValueId Own(ValueId x) const { return mapped_[Index(x)]; }
  int Rank(ValueId x) const { return single_.type(x).rank(); }
  Dim First(ValueId x) const { return Rank(x) == 0 ? 1 : single_.shape(x)[0]; }

  Shape MergedShape(Shape shape) const {
    if (shape.empty()) return {batch_};
    shape[0] = batch_ * shape[0];
    return shape;
  }

  // With `rank` axes for each example, to broadcast as in NumPy. A shared value stays as it is.
  ValueId Aligned(ValueId x, int rank) {
    if (!IsBatched(x)) return Own(x);
    return b_.Reshape(Own(x), JoinShapes({{batch_}, Shape(rank - Rank(x), 1), single_.shape(x)}));
  }
  // These two repeat a shared value for each example.
  ValueId Stacked(ValueId x) {
    return b_.Broadcast(Aligned(x, Rank(x)), Prepend(batch_, single_.shape(x)));
  }
  ValueId Merged(ValueId x) {
    if (IsBatched(x)) return Own(x);
    const Shape shape = MergedShape(single_.shape(x));
    return First(x) == 1 ? b_.Broadcast(Own(x), shape) : b_.Reshape(Stacked(x), shape);
  }

  void Map(ValueId x, ValueId value) {
    mapped_[Index(x)] = value;
    if (!b_.ok() || First(x) != 1) return;
    const std::vector<TensorName>& names = single_.value(x).names;
    std::vector<TensorName>& own = graph_.value(value).names;
    own.insert(own.end(), names.begin(), names.end());
  }

  void Convert(const Node& node) {
    const ValueId x = node.output();
    b_.SetOrigins(node.origins);
    const auto draw = notes_.draws().find(x);
    if (draw != notes_.draws().end() && IsBatched(draw->second.like)) {
      batched_[Index(x)] = true;
      Map(x, RandomBits(b_, Own(draw->second.stream), MergedShape(single_.shape(x))));
    } else if (std::ranges::none_of(node.inputs, [&](ValueId in) { return IsBatched(in); })) {
      graph_.CopyNode(single_, node, mapped_);
    } else if (notes_.spanning().contains(x)) {
      Map(x, AsItIs(node));
    } else {
      batched_[Index(x)] = true;
      Map(x, b_.Reshape(Apply(node), MergedShape(single_.shape(x))));
    }
  }

  ValueId AsItIs(const Node& node) {
    std::vector<ValueId> inputs = node.inputs;
    for (ValueId& input : inputs) input = Own(input);
    return b_.Emit(node.op, std::move(inputs), node.attributes);
  }

  ValueId Refuse(std::string_view what) {
    return b_.Fail(Unsupported(what, " differs from one example to the next"));
  }

  // The result of `node` for all examples, merged or stacked.
  ValueId Apply(const Node& node) {
    const ValueId x = node.inputs[0];
    const Attributes& attributes = node.attributes;
    const Shape& shape = single_.shape(node.output());
    switch (node.op) {
      case Op::kReshape:
        return Own(x);
      case Op::kBroadcast:
        if (Rank(x) > 0 && First(x) == shape[0]) return b_.Broadcast(Own(x), MergedShape(shape));
        return b_.Broadcast(Aligned(x, Rank(node.output())), Prepend(batch_, shape));
      case Op::kMap:
        return ApplyMap(node);
      case Op::kMatMul:
        return ApplyMatMul(node);
      case Op::kAttention:
        return ApplyAttention(node);
      case Op::kGather:
      case Op::kScatter:
        return ApplyIndexing(node);
      case Op::kConv:
        return IsBatched(node.inputs[1]) ? Refuse("its filter") : AsItIs(node);
      case Op::kPool:
        return AsItIs(node);
      case Op::kSoftmax:
      case Op::kNorm:
        return Along(node, Rank(x) == 1);
      case Op::kTranspose:
        return Along(node, attributes.GetInts("perm")[0] != 0);
      case Op::kReduce:
        return Along(node, Rank(x) == 0 || std::ranges::count(attributes.GetInts("axes"), 0) > 0);
      case Op::kSlice:
        if (First(x) != shape[0] || attributes.GetInts("steps")[0] != 1) return Along(node, true);
        return b_.Slice(Own(x), attributes.GetDims("starts"), MergedShape(shape),
                        attributes.GetInts("steps"));
      case Op::kPad:
        if (IsBatched(node.inputs[1])) return Refuse("the value that it pads with");
        if (First(x) == shape[0]) return AsItIs(node);
        return b_.Emit(Op::kPad, {Stacked(x), Own(node.inputs[1])}, ShiftAxes(node, batch_));
      case Op::kConcat:
      case Op::kUnfold:
      case Op::kFold:
      case Op::kScan:
      case Op::kSort:
        return Along(node, attributes.GetInt("axis") == 0);
      default:
        return Refuse(absl::StrCat("the operand of its ", Name(node.op)));
    }
  }

  // For an op that treats alike the positions along each axis that it does not work on.
  ValueId Along(const Node& node, bool works_on_first_axis) {
    std::vector<ValueId> inputs = node.inputs;
    for (ValueId& input : inputs) input = works_on_first_axis ? Stacked(input) : Merged(input);
    return b_.Emit(node.op, std::move(inputs),
                   works_on_first_axis ? ShiftAxes(node, batch_) : node.attributes);
  }

  // Whether the merged operands of `node` line up with its merged result along the first axis.
  bool LinesUp(const Node& node) const {
    return std::ranges::all_of(node.inputs, [&](ValueId x) {
      if (!IsBatched(x)) return First(x) == 1;
      return Rank(x) == Rank(node.output()) && First(x) == First(node.output());
    });
  }

  ValueId ApplyMap(const Node& node) {
    if (LinesUp(node)) return AsItIs(node);
    std::vector<ValueId> operands = node.inputs;
    for (ValueId& operand : operands) operand = Aligned(operand, Rank(node.output()));
    return b_.Map(node.attributes.GetProgram("program"), std::move(operands));
  }

  ValueId ApplyMatMul(const Node& node) {
    const ValueId right = node.inputs[1];
    if (Rank(right) == 2 ? !IsBatched(right) : LinesUp(node)) return AsItIs(node);
    const int rank = Rank(node.output());
    const ValueId left = Aligned(node.inputs[0], rank);
    return b_.MatMul(left, Aligned(right, rank));
  }

  ValueId ApplyAttention(const Node& node) {
    std::vector<ValueId> inputs;
    for (const ValueId x : node.inputs) {
      if (inputs.size() < 3) {
        inputs.push_back(Merged(x));
      } else if (!IsBatched(x) && First(x) == 1) {
        inputs.push_back(Own(x));
      } else {
        Shape mask = single_.shape(x);
        mask[0] = First(node.output());
        const ValueId stacked = b_.Broadcast(Aligned(x, 4), Prepend(batch_, mask));
        inputs.push_back(b_.Reshape(stacked, MergedShape(mask)));
      }
    }
    return b_.Emit(Op::kAttention, std::move(inputs), node.attributes);
  }

  ValueId MoveAxis(ValueId x, int64_t from, int64_t to) {
    if (!b_.ok()) return kNoValue;
    Ints perm = Axes(b_.rank(x));
    perm.erase(perm.begin() + from);
    perm.insert(perm.begin() + to, from);
    return b_.Transpose(x, std::move(perm));
  }

  ValueId ApplyIndexing(const Node& node) {
    const int64_t axis = node.attributes.GetInt("axis");
    const ValueId data = node.inputs[0];
    const bool gathers = node.op == Op::kGather;
    std::vector<ValueId> indices(node.inputs.begin() + (gathers ? 1 : 2), node.inputs.end());
    const int index_rank = Rank(indices[0]);
    if (gathers && std::ranges::none_of(indices, [&](ValueId x) { return IsBatched(x); })) {
      if (axis > 0) return AsItIs(node);
      for (ValueId& index : indices) index = Own(index);
      return b_.Gather(Stacked(data), std::move(indices), 1);
    }
    if (gathers && !IsBatched(data) && axis == 0) {
      for (ValueId& index : indices) index = Merged(index);
      return b_.Gather(Own(data), std::move(indices), 0);
    }
    for (ValueId& index : indices) index = Stacked(index);
    if (gathers && !IsBatched(data)) {
      return MoveAxis(b_.Gather(Own(data), std::move(indices), axis), axis, 0);
    }
    // Each example indexes its own data, so its number becomes one more index.
    indices.insert(indices.begin(), IotaAt(b_, batch_, 0, index_rank + 1));
    const ValueId all = MoveAxis(Stacked(data), 0, axis);
    if (gathers) return MoveAxis(b_.Gather(all, std::move(indices), axis), axis, 0);
    const ValueId updates = MoveAxis(Stacked(node.inputs[1]), 0, axis);
    const std::string& combine = node.attributes.GetString("combine");
    return MoveAxis(b_.Scatter(all, updates, std::move(indices), axis, combine), axis, 0);
  }

  const Graph& single_;
  const TrainingNotes& notes_;
  Dim batch_;
  Graph graph_;
  Builder b_{graph_};
  std::vector<ValueId> mapped_;
  std::vector<bool> batched_;
};

// How many elements' worth of axes stand before the first that holds a symbol, if one does.
std::optional<Dim> SizeBeforeSymbol(const Shape& shape) {
  const auto axis = std::ranges::find_if_not(shape, &Dim::is_static);
  if (axis == shape.end()) return std::nullopt;
  return ElementCount(SubShape(shape, 0, axis - shape.begin()));
}

}  // namespace

absl::StatusOr<Graph> BatchExamples(const Graph& single, const TrainingNotes& notes,
                                    const Dim& batch) {
  return Batcher(single, notes, batch).Run();
}

absl::Status CheckBatchVaries(const Graph& graph, std::string_view batch) {
  const Dim symbol = Dim::Symbol(batch);
  const auto is_proportional = [&](const Dim& size) {
    const Dim one = size.Substitute({{std::string(batch), 1}});
    return size == one || size == one * symbol;
  };
  for (const Node& node : graph.nodes()) {
    const Shape& shape = graph.shape(node.output());
    if (std::ranges::all_of(shape, is_proportional) &&
        (node.op != Op::kReshape ||
         SizeBeforeSymbol(shape) == SizeBeforeSymbol(graph.shape(node.inputs[0])))) {
      continue;
    }
    return Unsupported(Describe(node.origins), " would mix the examples in the shape ",
                       ToString(shape));
  }
  for (const auto& [a, b, source] : graph.requirements) {
    // Both sides agree at the file's batch size, so they are the same if they agree elsewhere too.
    for (const int64_t size : {int64_t{1}, kMaxSymbolValue}) {
      const DimValues values = {{std::string(batch), size}};
      if (a.Substitute(values) == b.Substitute(values)) continue;
      return Unsupported(source, " needs the sizes ", a, " and ", b, " to be equal");
    }
  }
  return absl::OkStatus();
}

}  // namespace thimble
