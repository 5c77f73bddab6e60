#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "passes/train/rules.h"

namespace thimble {
namespace {

// 1 where `x` is 0, and else 0, in a type that can count.
ValueId CountZeros(Backward& b, ValueId x) { return b.Cast(b.IsZero(x), DType::kI64); }

ValueId WithoutZeros(Backward& b, ValueId x) {
  return b.Select(b.IsZero(x), b.ScalarLike(x, 1), x);
}

// The product of all factors but `x`, from that of those that are not 0 and the count of the rest.
ValueId OtherFactors(Backward& b, ValueId x, ValueId product, ValueId zeros) {
  return b.Where(b.Equal(zeros, CountZeros(b, x)), b.Div(product, WithoutZeros(b, x)));
}

// The sum of each element and those after it.
ValueId SumFromEnd(Backward& b, ValueId x, int64_t axis, const Dim& size) {
  const auto flip = [&](ValueId y) { return b.SliceAxis(y, axis, size - 1, size, -1); };
  return flip(b.Scan("sum", flip(x), axis));
}

// Whether each update of a scatter is the last that goes to its place.
ValueId IsLastUpdate(Backward& b, const Node& node, const std::vector<ValueId>& indices) {
  const int64_t axis = node.attributes.GetInt("axis");
  const auto indexed = b.shape(node.output()).begin() + axis;
  const Shape& shape = b.shape(indices[0]);
  const ValueId turns = Reshaped(b, b.Iota(ElementCount(shape)), shape);
  const ValueId places = b.Zeros({DType::kI64, {indexed, indexed + std::ssize(indices)}});
  const ValueId last = b.Gather(b.Scatter(places, turns, indices, 0, "replace"), indices, 0);
  Shape aligned(b.rank(node.inputs[1]), 1);
  std::ranges::copy(shape, aligned.begin() + axis);
  return Reshaped(b, b.Equal(last, turns), aligned);
}

}  // namespace

ValueId ShareOfMean(Backward& b, const Node& node, ValueId dy) {
  const Dim count = ElementCount(Permute(b.shape(node.inputs[0]), node.attributes.GetInts("axes")));
  const DType wide = WideType(b.dtype(dy));
  return b.Cast(b.Div(b.Cast(dy, wide), b.Cast(b.DimScalar(count), wide)), b.dtype(dy));
}

void ScatterGradient(Backward& b, const Node& node, ValueId dy) {
  const ValueId data = node.inputs[0];
  const ValueId updates = node.inputs[1];
  const std::vector<ValueId> indices(node.inputs.begin() + 2, node.inputs.end());
  const int64_t axis = node.attributes.GetInt("axis");
  const auto gather = [&](ValueId x) { return b.Gather(x, indices, axis); };
  const auto scatter = [&](ValueId x, ValueId y, std::string_view combine) {
    return b.Scatter(x, y, indices, axis, combine);
  };
  const std::string& combine = node.attributes.GetString("combine");
  if (combine == "add") {
    b.Give(data, dy);
    b.Give(updates, gather(dy));
  } else if (combine == "replace") {
    b.Give(data, scatter(dy, b.Zeros(b.type(updates)), combine));
    b.Give(updates, b.Where(IsLastUpdate(b, node, indices), gather(dy)));
  } else if (combine == "mul") {
    const ValueId product =
        b.Mul(dy, scatter(WithoutZeros(b, data), WithoutZeros(b, updates), "mul"));
    const ValueId zeros = scatter(CountZeros(b, data), CountZeros(b, updates), "add");
    b.Give(data, OtherFactors(b, data, product, zeros));
    b.Give(updates, OtherFactors(b, updates, gather(product), gather(zeros)));
  } else {
    const ValueId data_wins = b.Equal(data, node.output());
    const ValueId update_wins = b.Equal(updates, gather(node.output()));
    const ValueId share =
        b.Div(dy, scatter(b.Cast(data_wins, b.dtype(dy)), b.Cast(update_wins, b.dtype(dy)), "add"));
    b.Give(data, b.Where(data_wins, share));
    b.Give(updates, b.Where(update_wins, gather(share)));
  }
}

void ReduceGradient(Backward& b, const Node& node, ValueId dy) {
  const ValueId x = node.inputs[0];
  const Ints& axes = node.attributes.GetInts("axes");
  const std::string& kind = node.attributes.GetString("kind");
  if (kind == "sum" || kind == "mean") {
    b.Give(x, b.Broadcast(kind == "sum" ? dy : ShareOfMean(b, node, dy), b.shape(x)));
  } else if (kind == "prod") {
    const ValueId product = b.Mul(dy, b.Reduce("prod", WithoutZeros(b, x), axes));
    b.Give(x, OtherFactors(b, x, product, b.Reduce("sum", CountZeros(b, x), axes)));
  } else {
    const ValueId wins = b.Equal(x, node.output());
    b.Give(x, b.Where(wins, b.Div(dy, b.Reduce("sum", b.Cast(wins, b.dtype(x)), axes))));
  }
}

void ScanGradient(Backward& b, const Node& node, ValueId dy) {
  const ValueId x = node.inputs[0];
  const int64_t axis = node.attributes.GetInt("axis");
  const Dim& size = b.shape(x)[axis];
  if (node.attributes.GetString("kind") == "sum") {
    b.Give(x, SumFromEnd(b, dy, axis, size));
    return;
  }
  // An element before the first 0 divides out of the products that hold it, the first 0 takes the
  // products without it, and those after it get nothing.
  const ValueId zeros = b.Scan("sum", CountZeros(b, x), axis);
  const ValueId is_first =
      b.Map(ScalarOp::kAnd, {b.IsZero(x), b.Equal(zeros, b.ScalarLike(zeros, 1))});
  const ValueId without = b.Scan("prod", b.Select(is_first, b.ScalarLike(x, 1), x), axis);
  const ValueId before = b.Div(SumFromEnd(b, b.Mul(dy, node.output()), axis, size), x);
  b.Give(x, b.Select(is_first, SumFromEnd(b, b.Mul(dy, without), axis, size),
                     b.Where(b.IsZero(zeros), before)));
}

void AllReduceGradient(Backward& b, const Node& node, ValueId dy) {
  b.Give(node.inputs[0], b.Emit(Op::kAllReduce, {dy}));
}

}  // namespace thimble
