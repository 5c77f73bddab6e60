#include "passes/memory/split/cuts.h"

#include <algorithm>
#include <numeric>
#include <string>
#include <utility>

#include "ir/window.h"

namespace thimble::split {
namespace {

int ChannelAxis(const Graph& graph, const Node& node) {
  return node.attributes.GetFlag("channels_last") ? graph.type(node.output()).rank() - 1 : 1;
}

// The place of `axis` among the spatial axes of a conv or a pool.
int SpatialIndex(const Node& node, int axis) {
  return axis - (node.attributes.GetFlag("channels_last") ? 1 : 2);
}

Window WindowOf(const Footprint& footprint, const Node& node) {
  if (node.op == Op::kPool) return Window::From(node.attributes, node.attributes.GetInts("window"));
  const Ints& filters = footprint.shape(node.inputs[1]);
  return Window::From(node.attributes, Ints(filters.begin() + 2, filters.end()));
}

// Fills in the reads of one cut of one node. Each rule returns whether the op allows the cut.
class Rules {
 public:
  Rules(const Footprint& footprint, const Node& node, Cut::Kind kind, Axis axis)
      : footprint_(footprint),
        graph_(footprint.graph()),
        node_(node),
        own_(node.inputs.size() - EpilogueOperandCount(node.attributes)),
        axis_(axis.index),
        cut_{.kind = kind, .axis = std::move(axis)} {
    cut_.reads.resize(node.inputs.size());
  }

  std::optional<Cut> Apply() && {
    const auto is_empty = [&](ValueId x) { return footprint_.bytes(x) == 0; };
    if (cut_.axis.extent < 2 || is_empty(node_.output()) ||
        std::ranges::any_of(node_.inputs, is_empty)) {
      return std::nullopt;
    }
    if (cut_.kind == Cut::Kind::kResult ? !AlongResult() : !AlongOperands()) return std::nullopt;
    if (cut_.kind == Cut::Kind::kResult) Broadcasting(own_, node_.inputs.size());
    return cut_.axis.extent > cut_.step ? std::optional(std::move(cut_)) : std::nullopt;
  }

 private:
  int rank(size_t input) const { return graph_.type(node_.inputs[input]).rank(); }
  int result_rank() const { return graph_.type(node_.output()).rank(); }

  Read& Reads(size_t input, int axis) {
    return cut_.reads[input].emplace(Read{AxisOf(footprint_, node_.inputs[input], axis)});
  }
  void ReadsUnlessRepeated(size_t input, int axis) {
    if (rank(input) > 0 && graph_.shape(node_.inputs[input])[axis] != 1) Reads(input, axis);
  }
  // The operands from `first` until `end` have the axis in the same place, or broadcast along it.
  bool Broadcasting(size_t first, size_t end) {
    for (size_t i = first; i < end; ++i) ReadsUnlessRepeated(i, axis_);
    return true;
  }
  // A part reads the same fraction of this axis of the operand.
  bool InProportion(size_t input, int axis) {
    Read& read = Reads(input, axis);
    const int64_t common = std::gcd(read.axis.extent, cut_.axis.extent);
    read.scale = read.axis.extent / common;
    read.divisor = cut_.axis.extent / common;
    cut_.step = std::lcm(cut_.step, read.divisor);
    return read.axis.size * read.divisor == cut_.axis.size * read.scale;
  }

  bool AlongResult() {
    const Attributes& attributes = node_.attributes;
    switch (node_.op) {
      case Op::kMap:
        return Broadcasting(0, own_);
      case Op::kBroadcast:
        return Broadcasting(0, own_) && cut_.reads[0].has_value();
      case Op::kReshape:
        return Reshape();
      case Op::kTranspose:
        return InProportion(0, static_cast<int>(attributes.GetInts("perm")[axis_]));
      case Op::kSlice:
        return Slice();
      case Op::kPad:
        return attributes.GetDims("low")[axis_] == 0 && attributes.GetDims("high")[axis_] == 0 &&
               Broadcasting(0, 1);
      case Op::kConcat:
        return axis_ == attributes.GetInt("axis") ? Concat() : Broadcasting(0, own_);
      case Op::kUnfold:
      case Op::kFold:
        return axis_ < attributes.GetInt("axis") && Broadcasting(0, 1);
      case Op::kGather:
        return Gather();
      case Op::kScatter:
        return axis_ < attributes.GetInt("axis") && Broadcasting(0, 2);
      case Op::kReduce:
      case Op::kMapReduce:
        return Broadcasting(0, own_);  // The axes that it reduces have no room for two parts.
      case Op::kScan:
      case Op::kSort:
        return axis_ != attributes.GetInt("axis") && Broadcasting(0, 1);
      case Op::kSoftmax:
      case Op::kNorm:
      case Op::kNormGrad:
        return axis_ < result_rank() - 1 && Broadcasting(0, own_);
      case Op::kMatMul:
        if (axis_ == result_rank() - 1) return ScalesByColumn() && InProportion(1, rank(1) - 1);
        return Broadcasting(0, axis_ < rank(1) - 2 ? 2 : 1);
      case Op::kConv:
      case Op::kPool:
        if (axis_ == 0) return Broadcasting(0, 1);
        return axis_ == ChannelAxis(graph_, node_) ? Channels() : Band();
      case Op::kAttention:
        return Attention();
      case Op::kConvInputGrad:
        return axis_ == 0 && Broadcasting(0, 1);
      case Op::kPoolGrad:
        return (axis_ == 0 || axis_ == ChannelAxis(graph_, node_)) && Broadcasting(0, 2);
      default:
        return false;
    }
  }

  // The cut's axis is one of the first operand.
  bool AlongOperands() {
    if (node_.op != Op::kMatMul) return Broadcasting(0, own_);
    return InProportion(0, axis_) && InProportion(1, rank(1) - 2);
  }

  bool ScalesByColumn() {
    return !HasNarrowWeights(node_.attributes) || (InProportion(2, 1) && InProportion(3, 1));
  }

  // An axis goes on through a reshape where as many elements lie outside it on both sides.
  bool Reshape() {
    const Shape& from = graph_.shape(node_.inputs[0]);
    const Dim outside = ElementCount(absl::MakeSpan(graph_.shape(node_.output())).first(axis_));
    Dim passed = 1;
    for (int i = 0; i < std::ssize(from); passed = passed * from[i++]) {
      if (passed == outside && from[i] != 1) return InProportion(0, i);
    }
    return false;
  }

  bool Slice() {
    const Dim& start = node_.attributes.GetDims("starts")[axis_];
    const int64_t step = node_.attributes.GetInts("steps")[axis_];
    if (!start.is_static() || step < 0) return false;
    Read& read = Reads(0, axis_);
    read.scale = step;
    read.low = start.value();
    read.high = start.value() + 1 - step;
    return true;
  }

  bool Concat() {
    int64_t start = 0;
    for (size_t i = 0; i < own_; ++i) {
      Read& read = Reads(i, axis_);
      if (!read.axis.size.is_static()) return false;
      read.low = read.high = -start;
      start += read.axis.extent;
    }
    return true;
  }

  bool Gather() {
    const int first = static_cast<int>(node_.attributes.GetInt("axis"));
    if (axis_ < first) return Broadcasting(0, 1);
    if (axis_ >= first + rank(1)) {
      return !footprint_.GathersRows(node_) && InProportion(0, axis_ + rank(0) - result_rank());
    }
    for (size_t i = 1; i < own_; ++i) Reads(i, axis_ - first);
    return true;
  }

  bool Channels() {
    if (node_.op == Op::kPool) return Broadcasting(0, 1);
    Reads(1, 0);
    if (!ScalesByColumn()) return false;
    const int64_t groups = node_.attributes.GetInt("groups");
    if (groups == 1) return true;
    cut_.step = cut_.axis.extent / groups;
    return InProportion(0, axis_);
  }

  bool Band() {
    const int i = SpatialIndex(node_, axis_);
    const Window window = WindowOf(footprint_, node_);
    const int64_t extent = window.Extent(i).value();
    // Each band then reads some of the image.
    if (!window.low[i].is_static() || window.low[i].value() >= extent ||
        footprint_.AtBounds(window.high[i]) >= extent) {
      return false;
    }
    Read& read = Reads(0, axis_);
    read.scale = window.strides[i];
    read.low = -window.low[i].value();
    read.high = read.low + extent - read.scale;
    return true;
  }

  bool Attention() {
    if (axis_ == 3) return InProportion(2, 3);
    Reads(0, axis_);
    // The mask's axes are batch, head and query, and the result's are batch, query and head.
    if (own_ > 3) ReadsUnlessRepeated(3, axis_ == 0 ? 0 : 3 - axis_);
    if (axis_ == 1 || graph_.shape(node_.inputs[1])[axis_] == 1) return true;
    return InProportion(1, axis_) && InProportion(2, axis_);
  }

  const Footprint& footprint_;
  const Graph& graph_;
  const Node& node_;
  size_t own_;  // The number of inputs without the epilogue's.
  int axis_;
  Cut cut_;
};

// The axes that the node reduces, if results for parts of them can be combined.
std::vector<Axis> ReducedAxes(const Footprint& footprint, const Node& node) {
  const Graph& graph = footprint.graph();
  const DType dtype = graph.type(node.output()).dtype;
  if (dtype == DType::kBool || IsNarrowFloat(dtype)) return {};
  if (node.op == Op::kConvFilterGrad) return {AxisOf(footprint, node.inputs[0], 0)};
  if (node.op == Op::kMatMul) {
    // Parts of the depth could share the scales only if there is one row of them.
    if (HasNarrowWeights(node.attributes) && graph.shape(node.inputs[2])[0] != 1) return {};
    return {AxisOf(footprint, node.inputs[0], graph.type(node.inputs[0]).rank() - 1)};
  }
  if (node.op != Op::kReduce && node.op != Op::kMapReduce) return {};
  if (node.attributes.GetString("kind").starts_with("arg")) return {};
  const Shape shape = ReducedShape(graph, node);
  std::vector<Axis> axes;
  for (const int64_t axis : node.attributes.GetInts("axes")) {
    axes.push_back({static_cast<int>(axis), shape[axis], footprint.AtBounds(shape[axis])});
  }
  return axes;
}

void SetDim(Attributes& attributes, std::string_view key, int index, const Dim& value) {
  Shape dims = attributes.GetDims(key);
  dims[index] = value;
  attributes.Set(key, std::move(dims));
}

void PadBand(const Footprint& footprint, const Node& node, const Cut& cut, Range part,
             Attributes& attributes) {
  const int i = SpatialIndex(node, cut.axis.index);
  const Read& read = *cut.reads[0];
  const Dim rows = read.axis.SizeOf(read.For(part));
  const Dim positions = cut.axis.SizeOf(part);
  const int64_t low = std::max<int64_t>(-(part.begin * read.scale + read.low), 0);
  // A band that the actual size cuts short may have rows past its last window, up to a stride.
  const int64_t unread = rows.is_static() && positions.is_static() ? 0 : read.scale - 1;
  const Dim padded = (positions - 1) * read.scale + WindowOf(footprint, node).Extent(i) + unread;
  SetDim(attributes, "low", i, low);
  SetDim(attributes, "high", i, padded - rows - low);
}

}  // namespace

Dim Axis::At(int64_t position) const {
  if (position <= 0) return 0;
  return position >= extent ? size : Min(size, position);
}

Axis AxisOf(const Footprint& footprint, ValueId x, int index) {
  return {index, footprint.graph().shape(x)[index], footprint.shape(x)[index]};
}

Range Read::For(Range part) const {
  const auto inside = [&](int64_t at) { return std::clamp<int64_t>(at, 0, axis.extent); };
  return {inside(part.begin / divisor * scale + low), inside(part.end / divisor * scale + high)};
}

std::optional<Cut> CutAlong(const Footprint& footprint, const Node& node, int axis) {
  return Rules(footprint, node, Cut::Kind::kResult, AxisOf(footprint, node.output(), axis)).Apply();
}

std::vector<Cut> CutsOf(const Footprint& footprint, const Node& node) {
  std::vector<Cut> cuts;
  const auto add = [&](std::optional<Cut> cut) {
    if (cut) cuts.push_back(*std::move(cut));
  };
  for (int axis = 0; axis < std::ssize(footprint.shape(node.output())); ++axis) {
    add(CutAlong(footprint, node, axis));
  }
  for (Axis& axis : ReducedAxes(footprint, node)) {
    add(Rules(footprint, node, Cut::Kind::kReduction, std::move(axis)).Apply());
  }
  if (node.op == Op::kAttentionGrad) {
    add(Rules(footprint, node, Cut::Kind::kGradients, AxisOf(footprint, node.inputs[0], 0))
            .Apply());
  }
  return cuts;
}

Attributes PartAttributes(const Footprint& footprint, const Node& node, const Cut& cut,
                          Range part) {
  Attributes attributes = node.attributes;
  const int axis = cut.axis.index;
  if (cut.kind != Cut::Kind::kResult) {
    attributes.Erase("epilogue");
    if (attributes.Has("kind") && attributes.GetString("kind") == "mean") {
      attributes.Set("kind", std::string("sum"));
    }
  } else if (node.op == Op::kReshape || node.op == Op::kBroadcast) {
    SetDim(attributes, "shape", axis, cut.axis.SizeOf(part));
  } else if (node.op == Op::kSlice) {
    SetDim(attributes, "starts", axis, 0);
    SetDim(attributes, "sizes", axis, cut.axis.SizeOf(part));
  } else if (node.op == Op::kConcat) {
    attributes.Erase("eager");
  } else if ((node.op == Op::kConv || node.op == Op::kPool) && axis > 0) {
    if (axis != ChannelAxis(footprint.graph(), node)) {
      PadBand(footprint, node, cut, part, attributes);
    } else if (node.op == Op::kConv && cut.reads[0]) {
      attributes.Set("groups", attributes.GetInt("groups") * part.size() / cut.axis.extent);
    }
  }
  return attributes;
}

Shape ReducedShape(const Graph& graph, const Node& node) {
  Shape shape(graph.type(node.output()).rank(), 1);
  for (const ValueId x : node.inputs) {
    for (int i = 0; i < graph.type(x).rank(); ++i) {
      if (shape[i] == 1) shape[i] = graph.shape(x)[i];
    }
  }
  return shape;
}

}  // namespace thimble::split
