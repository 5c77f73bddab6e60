#include "ir/rules/decompose.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "ir/status.h"

namespace thimble {
namespace {

using Inputs = absl::Span<const ValueId>;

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

// Each group's filters [M / G, K] times its windows [K, P], where K = C / G * window.
ValueId Conv(Builder& b, ValueId x, ValueId w, const Attributes& attributes, const Shape& result) {
  const Ints filter = Evaluate(b.shape(w), {});
  const Window window = Window::From(attributes, {filter.begin() + 2, filter.end()});
  const int64_t groups = attributes.GetInt("groups");
  const int64_t depth = ElementCount(absl::MakeSpan(filter).subspan(1));
  const Dim positions = ElementCount(absl::MakeSpan(result).subspan(2));
  Ints window_first = Axes(2 + 2 * window.rank());
  std::rotate(window_first.begin() + 2, window_first.end() - window.rank(), window_first.end());

  const ValueId windows = b.Transpose(PadAndUnfold(b, x, window, 0), window_first);
  const ValueId columns = Regroup(b, windows, {result[0], groups, depth, positions});
  const ValueId rows = Regroup(b, w, {1, groups, filter[0] / groups, depth});
  return Regroup(b, b.MatMul(rows, columns), result);
}

ValueId Pool(Builder& b, ValueId x, const Attributes& attributes, const Shape& result) {
  const Window window = Window::From(attributes, attributes.GetInts("window"));
  const std::string& kind = attributes.GetString("kind");
  const double fill = kind == "max" ? -std::numeric_limits<double>::infinity() : 0;
  Ints axes = Axes(2 + 2 * window.rank());
  axes.erase(axes.begin(), axes.end() - window.rank());
  return Regroup(b, b.Reduce(kind, PadAndUnfold(b, x, window, fill), axes), result);
}

ValueId ConvOrPool(Builder& b, const Node& node, Inputs in, const Shape& result) {
  const int rank = b.rank(in[0]);
  const Ints perm = node.attributes.GetFlag("channels_last") ? ToChannelsFirst(rank) : Axes(rank);
  const ValueId x = b.Transpose(in[0], perm);
  const ValueId y = node.op == Op::kConv ? Conv(b, x, in[1], node.attributes, Permute(result, perm))
                                         : Pool(b, x, node.attributes, Permute(result, perm));
  return b.Transpose(y, InversePermutation(perm));
}

ValueId Softmax(Builder& b, ValueId x) {
  const Ints last = {b.rank(x) - 1};
  const ValueId powers = b.Map(ScalarOp::kExp, {b.Sub(x, b.Reduce("max", x, last))});
  return b.Div(powers, b.Reduce("sum", powers, last));
}

ValueId Norm(Builder& b, ValueId x, const Attributes& attributes) {
  const Ints last = {b.rank(x) - 1};
  const ValueId y = attributes.GetFlag("center") ? b.Sub(x, b.Reduce("mean", x, last)) : x;
  const ValueId mean_square = b.Reduce("mean", b.Mul(y, y), last);
  const ValueId epsilon = b.ScalarLike(x, attributes.GetFloat("epsilon"));
  return b.Div(y, b.Map(ScalarOp::kSqrt, {b.Add(mean_square, epsilon)}));
}

// The heads of a group are stacked as further rows of its queries, so k and v are not repeated.
ValueId Attention(Builder& b, Inputs in, const Attributes& attributes, const Shape& result) {
  const Dim& batch = result[0];
  const Dim& queries = result[1];
  const Dim& heads = result[2];
  const Dim keys = b.shape(in[1])[1];
  const Dim groups = b.shape(in[1])[2];
  const Dim depth = b.shape(in[1])[3];
  const Dim rows = FloorDiv(heads, groups) * queries;
  const Ints heads_first = {0, 2, 1, 3};

  const ValueId q = Regroup(b, b.Transpose(in[0], heads_first), {batch, groups, rows, depth});
  ValueId scores = b.MatMul(q, b.Transpose(in[1], {0, 2, 3, 1}));
  scores = Regroup(b, scores, {batch, heads, queries, keys});
  scores = b.Mul(scores, b.ScalarLike(q, attributes.GetFloat("scale")));
  if (in.size() > 3 && attributes.Has("hide_at_most")) {
    const ValueId limit = b.ScalarLike(q, attributes.GetFloat("hide_at_most"));
    scores = b.Select(b.Map(ScalarOp::kLessEqual, {in[3], limit}), b.ScalarLike(q, 0), scores);
  }
  if (in.size() > 3) scores = b.Add(scores, in[3]);
  ValueId weights = Softmax(b, scores);
  if (attributes.GetFlag("zero_nans")) {
    const ValueId is_nan = b.Map(ScalarOp::kIsNan, {weights});
    weights = b.Select(is_nan, b.ScalarLike(q, 0), weights);
  }
  weights = Regroup(b, weights, {batch, groups, rows, keys});
  const ValueId mixed = b.MatMul(weights, b.Transpose(in[2], heads_first));
  return b.Transpose(Regroup(b, mixed, Permute(result, heads_first)), heads_first);
}

ValueId Expand(Builder& b, const Node& node, Inputs in, const Shape& result) {
  switch (node.op) {
    case Op::kConv:
    case Op::kPool:
      return ConvOrPool(b, node, in, result);
    case Op::kSoftmax:
      return Softmax(b, in[0]);
    case Op::kNorm:
      return Norm(b, in[0], node.attributes);
    case Op::kAttention:
      return Attention(b, in, node.attributes, result);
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

  const auto further = node.inputs.end() - EpilogueOperandCount(node.attributes);
  std::vector<ValueId> inputs(node.inputs.begin(), further);
  // A composite rounds once. In 16 bits its steps would overflow, and lose an epsilon altogether.
  const DType wide = type->dtype == DType::kF64 ? DType::kF64 : DType::kF32;
  if (IsComposite(node.op)) {
    for (ValueId& input : inputs) input = builder.Cast(input, wide);
  }
  const ValueId result = builder.Cast(Expand(builder, node, inputs, type->shape), type->dtype);
  if (!node.attributes.Has("epilogue")) return result;
  std::vector<ValueId> operands = {result};
  operands.insert(operands.end(), further, node.inputs.end());
  return builder.Map(node.attributes.GetProgram("epilogue"), std::move(operands));
}

}  // namespace thimble
