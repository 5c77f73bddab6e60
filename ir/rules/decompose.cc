#include "ir/rules/decompose.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "ir/status.h"

namespace thimble {
namespace {

using Inputs = absl::Span<const ValueId>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Builder::Reshape would record that the counts are equal wherever the algebra cannot see it. Here
// they are equal by construction.
ValueId Regroup(Builder& b, ValueId x, const Shape& shape) {
  return b.shape(x) == shape ? x : b.Emit(Op::kReshape, {x}, {{"shape", shape}});
}

// [N, C, spatial...] -> [N, C, positions..., window...]
ValueId PadAndUnfold(Builder& b, ValueId x, const Window& window, double fill) {
  Shape low = window.low;
  Shape high = window.high;
  low.insert(low.begin(), 2, 0);
  high.insert(high.begin(), 2, 0);
  if (low != Shape(low.size()) || high != low) {
    x = b.Emit(Op::kPad, {x, b.ScalarLike(x, fill)}, {{"low", low}, {"high", high}});
  }
  return b.Unfold(x, 2, window);
}

// The adjoint of PadAndUnfold, for an x of `shape`.
ValueId FoldAndCrop(Builder& b, ValueId windows, const Window& window, const Shape& shape) {
  Shape padded;
  for (int i = 0; i < window.rank(); ++i) {
    padded.push_back(window.low[i] + shape[i + 2] + window.high[i]);
  }
  Shape starts = window.low;
  starts.insert(starts.begin(), 2, 0);
  return b.Slice(b.Fold(windows, 2, padded, window), starts, shape, Ints(shape.size(), 1));
}

// The transpose between [N, C, positions..., window...] and [N, C, window..., positions...].
Ints SwapWindowAxes(const Window& window) {
  Ints perm = Axes(2 + 2 * window.rank());
  std::rotate(perm.begin() + 2, perm.end() - window.rank(), perm.end());
  return perm;
}

// The sizes from `first` on, as one.
Dim CountFrom(const Shape& shape, int first) {
  return ElementCount(absl::MakeSpan(shape).subspan(first));
}

Window WindowOfFilter(const Attributes& attributes, const Shape& filter) {
  return Window::From(attributes, Evaluate(absl::MakeSpan(filter).subspan(2), {}));
}

// Each group's filters [M / G, K] times its windows [K, P], where K = C / G * window.
ValueId Conv(Builder& b, ValueId x, ValueId w, const Attributes& attributes, const Shape& result) {
  const Shape filter = b.shape(w);
  const Window window = WindowOfFilter(attributes, filter);
  const int64_t groups = attributes.GetInt("groups");
  const Dim depth = CountFrom(filter, 1);
  const ValueId windows = b.Transpose(PadAndUnfold(b, x, window, 0), SwapWindowAxes(window));
  const ValueId columns = Regroup(b, windows, {result[0], groups, depth, CountFrom(result, 2)});
  const ValueId rows = Regroup(b, w, {1, groups, FloorDiv(filter[0], groups), depth});
  return Regroup(b, b.MatMul(rows, columns), result);
}

// The transposed filters [K, M / G] times dy [M / G, P] are the gradient of the windows.
ValueId ConvInputGrad(Builder& b, ValueId dy, ValueId w, const Attributes& attributes,
                      const Shape& result) {
  const Shape filter = b.shape(w);
  const Shape y = b.shape(dy);
  const Window window = WindowOfFilter(attributes, filter);
  const int64_t groups = attributes.GetInt("groups");
  const Dim filters = FloorDiv(filter[0], groups);
  const ValueId rows = Regroup(b, w, {1, groups, filters, CountFrom(filter, 1)});
  const ValueId columns = b.MatMul(b.Transpose(rows, {0, 1, 3, 2}),
                                   Regroup(b, dy, {y[0], groups, filters, CountFrom(y, 2)}));
  Shape windows = {result[0], result[1]};
  windows.insert(windows.end(), filter.begin() + 2, filter.end());
  windows.insert(windows.end(), y.begin() + 2, y.end());
  return FoldAndCrop(b, b.Transpose(Regroup(b, columns, windows), SwapWindowAxes(window)), window,
                     result);
}

// For each item of the batch, dy [M / G, P] times the transposed windows [P, K].
ValueId ConvFilterGrad(Builder& b, ValueId x, ValueId dy, const Attributes& attributes,
                       const Shape& filter) {
  const Shape y = b.shape(dy);
  const Window window = WindowOfFilter(attributes, filter);
  const int64_t groups = attributes.GetInt("groups");
  const Dim positions = CountFrom(y, 2);
  const ValueId windows = b.Transpose(PadAndUnfold(b, x, window, 0), SwapWindowAxes(window));
  const ValueId columns = Regroup(b, windows, {y[0], groups, CountFrom(filter, 1), positions});
  const ValueId rows = Regroup(b, dy, {y[0], groups, FloorDiv(filter[0], groups), positions});
  return Regroup(b, b.Reduce("sum", b.MatMul(rows, b.Transpose(columns, {0, 1, 3, 2})), {0}),
                 filter);
}

ValueId Pool(Builder& b, ValueId x, const Attributes& attributes, const Shape& result) {
  const Window window = Window::From(attributes, attributes.GetInts("window"));
  const std::string& kind = attributes.GetString("kind");
  const double fill = kind == "max" ? -kInfinity : 0;
  Ints axes = Axes(2 + 2 * window.rank());
  axes.erase(axes.begin(), axes.end() - window.rank());
  return Regroup(b, b.Reduce(kind, PadAndUnfold(b, x, window, fill), axes), result);
}

ValueId PoolGrad(Builder& b, ValueId x, ValueId dy, const Attributes& attributes) {
  const Window window = Window::From(attributes, attributes.GetInts("window"));
  const int last = b.rank(x);
  Shape flat = b.shape(dy);
  Shape windows = flat;
  windows.insert(windows.end(), window.size.begin(), window.size.end());
  flat.emplace_back(1);
  ValueId shares = Regroup(b, dy, flat);
  flat.back() = ElementCount(window.size);
  if (attributes.GetString("kind") == "max") {
    const ValueId values = Regroup(b, PadAndUnfold(b, x, window, -kInfinity), flat);
    // Padding ties with an element of -infinity, but never wins.
    const ValueId ones = b.Broadcast(b.ScalarLike(x, 1), b.shape(x));
    const ValueId inside = Regroup(b, PadAndUnfold(b, ones, window, 0), flat);
    const ValueId wins =
        b.Map(ScalarOp::kOr, {b.Map(ScalarOp::kIsNan, {values}),
                              b.Map(ScalarOp::kEqual, {values, b.Reduce("max", values, {last})})});
    const ValueId zero = b.ScalarLike(x, 0);
    const ValueId first = b.Reduce("argmax", b.Select(wins, inside, zero), {last});
    shares = b.Select(b.Map(ScalarOp::kEqual, {b.Iota(flat.back()), first}), shares, zero);
  }
  return FoldAndCrop(b, Regroup(b, b.Broadcast(shares, flat), windows), window, b.shape(x));
}

// Conv, pool and their gradients, in either layout.
ValueId Windowed(Builder& b, const Node& node, Inputs in, const Shape& result) {
  const Attributes& attributes = node.attributes;
  const int rank = b.rank(in[0]);
  const Ints perm = attributes.GetFlag("channels_last") ? ToChannelsFirst(rank) : Axes(rank);
  const Shape shape = Permute(result, perm);
  const ValueId first = b.Transpose(in[0], perm);
  if (node.op == Op::kConvFilterGrad) {
    return ConvFilterGrad(b, first, b.Transpose(in[1], perm), attributes, result);
  }
  ValueId y = kNoValue;
  if (node.op == Op::kConv) y = Conv(b, first, in[1], attributes, shape);
  if (node.op == Op::kConvInputGrad) y = ConvInputGrad(b, first, in[1], attributes, shape);
  if (node.op == Op::kPool) y = Pool(b, first, attributes, shape);
  if (node.op == Op::kPoolGrad) y = PoolGrad(b, first, b.Transpose(in[1], perm), attributes);
  return b.Transpose(y, InversePermutation(perm));
}

ValueId Softmax(Builder& b, ValueId x) {
  const Ints last = {b.rank(x) - 1};
  const ValueId powers = b.Map(ScalarOp::kExp, {b.Sub(x, b.Reduce("max", x, last))});
  return b.Div(powers, b.Reduce("sum", powers, last));
}

ValueId RowMean(Builder& b, ValueId x) { return b.Reduce("mean", x, {b.rank(x) - 1}); }

ValueId Centered(Builder& b, ValueId x, const Attributes& attributes) {
  return attributes.GetFlag("center") ? b.Sub(x, RowMean(b, x)) : x;
}

ValueId Deviation(Builder& b, ValueId centered, const Attributes& attributes) {
  const ValueId mean_square = RowMean(b, b.Mul(centered, centered));
  const ValueId epsilon = b.ScalarLike(centered, attributes.GetFloat("epsilon"));
  return b.Map(ScalarOp::kSqrt, {b.Add(mean_square, epsilon)});
}

ValueId Norm(Builder& b, ValueId x, const Attributes& attributes) {
  const ValueId y = Centered(b, x, attributes);
  return b.Div(y, Deviation(b, y, attributes));
}

ValueId NormGrad(Builder& b, ValueId x, ValueId dy, const Attributes& attributes) {
  const ValueId centered = Centered(b, x, attributes);
  const ValueId deviation = Deviation(b, centered, attributes);
  const ValueId y = b.Div(centered, deviation);
  const ValueId along_y = b.Mul(y, RowMean(b, b.Mul(dy, y)));
  return b.Div(b.Sub(Centered(b, dy, attributes), along_y), deviation);
}

// The heads of a group are stacked as further rows of its queries, so k and v are not repeated.
class AttentionParts {
 public:
  // `mask` may be kNoValue.
  AttentionParts(Builder& b, Inputs qkv, ValueId mask, const Attributes& attributes)
      : b_(b), q_(qkv[0]), k_(qkv[1]), v_(qkv[2]), mask_(mask), attributes_(attributes) {}

  ValueId Result() { return Unstack(b_.MatMul(Group(Weights()), HeadsFirst(v_))); }

  // Of the scaled scores with the mask added, as [B, H, S, T].
  ValueId ScoreGradient(ValueId weights, ValueId dy) {
    const ValueId dw = Ungroup(b_.MatMul(Stack(dy), b_.Transpose(v_, {0, 2, 3, 1})));
    return b_.Mul(weights, b_.Sub(dw, b_.Reduce("sum", b_.Mul(weights, dw), {3})));
  }

  ValueId Gradients(ValueId dy) {
    const ValueId weights = Weights();
    const ValueId ds = Group(ScaleAndHide(ScoreGradient(weights, dy)));
    const Ints swap = {0, 1, 3, 2};
    std::vector<ValueId> parts = {
        Unstack(b_.MatMul(ds, HeadsFirst(k_))),
        HeadsFirst(b_.MatMul(b_.Transpose(ds, swap), Stack(q_))),
        HeadsFirst(b_.MatMul(b_.Transpose(Group(weights), swap), Stack(dy)))};
    for (ValueId& part : parts) part = Regroup(b_, part, {ElementCount(b_.shape(part))});
    return b_.Concat(parts, 0);
  }

  // [B, H, S, T]
  ValueId Weights() {
    ValueId scores = ScaleAndHide(Ungroup(b_.MatMul(Stack(q_), b_.Transpose(k_, {0, 2, 3, 1}))));
    if (mask_ != kNoValue) scores = b_.Add(scores, mask_);
    const ValueId weights = Softmax(b_, scores);
    if (!attributes_.GetFlag("zero_nans")) return weights;
    const ValueId is_nan = b_.Map(ScalarOp::kIsNan, {weights});
    return b_.Select(is_nan, b_.ScalarLike(q_, 0), weights);
  }

 private:
  ValueId HeadsFirst(ValueId x) { return b_.Transpose(x, {0, 2, 1, 3}); }
  // Between [B, H, S, n] and [B, G, H / G * S, n].
  ValueId Group(ValueId x) {
    const Shape& q = b_.shape(q_);
    const Dim& groups = b_.shape(k_)[2];
    return b_.ok() ? Regroup(b_, x, {q[0], groups, FloorDiv(q[2], groups) * q[1], b_.shape(x)[3]})
                   : kNoValue;
  }
  ValueId Ungroup(ValueId x) {
    const Shape& q = b_.shape(q_);
    return b_.ok() ? Regroup(b_, x, {q[0], q[2], q[1], b_.shape(x)[3]}) : kNoValue;
  }
  // Between [B, S, H, n] and [B, G, H / G * S, n].
  ValueId Stack(ValueId x) { return Group(HeadsFirst(x)); }
  ValueId Unstack(ValueId x) { return HeadsFirst(Ungroup(x)); }

  ValueId ScaleAndHide(ValueId scores) {
    scores = b_.Mul(scores, b_.ScalarLike(q_, attributes_.GetFloat("scale")));
    if (mask_ == kNoValue || !attributes_.Has("hide_at_most")) return scores;
    const ValueId limit = b_.ScalarLike(q_, attributes_.GetFloat("hide_at_most"));
    return b_.Select(b_.Map(ScalarOp::kLessEqual, {mask_, limit}), b_.ScalarLike(q_, 0), scores);
  }

  Builder& b_;
  ValueId q_;
  ValueId k_;
  ValueId v_;
  ValueId mask_;
  const Attributes& attributes_;
};

ValueId Optional(Inputs in, size_t index) { return index < in.size() ? in[index] : kNoValue; }

ValueId Expand(Builder& b, const Node& node, Inputs in, const Shape& result) {
  if (!b.ok()) return kNoValue;
  switch (node.op) {
    case Op::kConv:
    case Op::kPool:
    case Op::kConvInputGrad:
    case Op::kConvFilterGrad:
    case Op::kPoolGrad:
      return Windowed(b, node, in, result);
    case Op::kSoftmax:
      return Softmax(b, in[0]);
    case Op::kNorm:
      return Norm(b, in[0], node.attributes);
    case Op::kNormGrad:
      return NormGrad(b, in[0], in[1], node.attributes);
    case Op::kAttention:
      return AttentionParts(b, in, Optional(in, 3), node.attributes).Result();
    case Op::kAttentionGrad:
      return AttentionParts(b, in, Optional(in, 4), node.attributes).Gradients(in[3]);
    case Op::kMapReduce:
      return b.Reduce(node.attributes.GetString("kind"),
                      b.Emit(Op::kMap, {in.begin(), in.end()},
                             {{"program", node.attributes.GetProgram("program")}}),
                      node.attributes.GetInts("axes"));
    default:
      return b.Fail(Invalid(Name(node.op), " is not a composite op"));
  }
}

}  // namespace

ValueId Decompose(Builder& builder, const Node& node) {
  std::vector<TensorType> types;
  types.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) types.push_back(builder.type(input));
  const absl::StatusOr<TensorType> type = InferType(node.op, types, node.attributes);
  if (!builder.ok() || !type.ok()) return builder.Fail(type.status());
  if (HasNarrowWeights(node.attributes)) return builder.Fail(Invalid("widen the weights first"));

  const auto further = node.inputs.end() - EpilogueOperandCount(node.attributes);
  std::vector<ValueId> inputs(node.inputs.begin(), further);
  // A composite rounds once. In 16 bits its steps would overflow, and lose an epsilon altogether.
  const DType wide = type->dtype == DType::kF64 ? DType::kF64 : DType::kF32;
  if (IsComposite(node.op) && node.op != Op::kMapReduce) {
    for (ValueId& input : inputs) input = builder.Cast(input, wide);
  }
  const ValueId result = builder.Cast(Expand(builder, node, inputs, type->shape), type->dtype);
  if (!node.attributes.Has("epilogue")) return result;
  std::vector<ValueId> operands = {result};
  operands.insert(operands.end(), further, node.inputs.end());
  return builder.Map(node.attributes.GetProgram("epilogue"), std::move(operands));
}

ValueId AttentionScoreGradient(Builder& builder, const Node& attention, ValueId dy) {
  AttentionParts parts(builder, attention.inputs, Optional(attention.inputs, 3),
                       attention.attributes);
  return parts.ScoreGradient(parts.Weights(), dy);
}

}  // namespace thimble
