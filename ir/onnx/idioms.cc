#include "ir/onnx/idioms.h"

#include <utility>

#include "ir/status.h"

namespace thimble {

Shape SubShape(const Shape& shape, size_t begin, size_t end) {
  const auto part = absl::MakeSpan(shape).subspan(begin, end - begin);
  return {part.begin(), part.end()};
}

Shape JoinShapes(absl::Span<const Shape> parts) {
  Shape joined;
  for (const Shape& part : parts) joined.insert(joined.end(), part.begin(), part.end());
  return joined;
}

Ints FromFront(int rank, int64_t axis) {
  Ints perm = AxisRange(1, rank);
  perm.insert(perm.begin() + axis, 0);
  return perm;
}

Ints AxisRange(int64_t begin, int64_t end) {
  Ints axes;
  for (int64_t axis = begin; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

ValueId NumberLike(Builder& b, ValueId x, double value) {
  if (IsFloat(b.dtype(x))) return b.ScalarLike(x, value);
  return b.Cast(b.Scalar(DType::kF64, value), b.dtype(x));
}

ValueId Plus(Builder& b, ValueId x, double term) { return b.Add(x, NumberLike(b, x, term)); }

ValueId Times(Builder& b, ValueId x, double factor) {
  return factor == 1 ? x : b.Mul(x, NumberLike(b, x, factor));
}

ValueId VectorOf(Builder& b, const std::vector<double>& values, DType type) {
  return b.Cast(b.Literal(Tensor::Of<double>({std::ssize(values)}, values)), type);
}

ValueId SizeAs(Builder& b, const Dim& size, DType type) {
  if (size.is_static() && IsFloat(type)) return b.Scalar(type, static_cast<double>(size.value()));
  return b.Cast(b.DimScalar(size), type);
}

ValueId AlignAt(Builder& b, ValueId x, int64_t axis, int rank) {
  if (axis < 0 || axis > rank - b.rank(x)) {
    return b.Fail(Invalid(b.type(x), " does not fit at axis ", axis, " of rank ", rank));
  }
  Shape shape = b.shape(x);
  shape.resize(rank - axis, 1);
  return b.Reshape(x, std::move(shape));
}

ValueId IotaAt(Builder& b, const Dim& size, int64_t axis, int rank) {
  return AlignAt(b, b.Iota(size), axis, rank);
}

ValueId Clamp(Builder& b, ValueId x, ValueId low, ValueId high) {
  return b.Map(ScalarOp::kMin, {b.Map(ScalarOp::kMax, {x, low}), high});
}

std::pair<ValueId, ValueId> Rotate(Builder& b, ValueId x, ValueId y, ValueId cos, ValueId sin) {
  return {b.Sub(b.Mul(x, cos), b.Mul(y, sin)), b.Add(b.Mul(y, cos), b.Mul(x, sin))};
}

ValueId FloorMod(Builder& b, ValueId x, ValueId divisor) {
  const ValueId zero = b.ScalarLike(x, 0);
  const ValueId rest = b.Map(ScalarOp::kRem, {x, divisor});
  const ValueId wrong_sign = b.Map(ScalarOp::kSelect, {b.Map(ScalarOp::kLess, {divisor, zero}),
                                                       b.Map(ScalarOp::kLess, {zero, rest}),
                                                       b.Map(ScalarOp::kLess, {rest, zero})});
  const ValueId moved = b.Add(rest, divisor);
  return b.Select(wrong_sign, moved, rest);
}

ValueId Flip(Builder& b, ValueId x, int64_t axis) {
  if (!b.ok()) return kNoValue;
  const Dim& size = b.shape(x)[axis];
  return b.SliceAxis(x, axis, size - 1, size, -1);
}

ValueId PadOrCrop(Builder& b, ValueId x, ValueId fill, Shape low, Shape high) {
  if (!b.ok()) return kNoValue;
  Shape starts(b.rank(x));
  Shape sizes = b.shape(x);
  for (int i = 0; i < b.rank(x); ++i) {
    if (ProvablyAtMost(low[i], 0)) starts[i] = -std::exchange(low[i], 0);
    if (ProvablyAtMost(high[i], 0)) sizes[i] = sizes[i] + std::exchange(high[i], 0);
    sizes[i] = sizes[i] - starts[i];
    if (sizes[i] != b.shape(x)[i]) b.RequireAtMost(0, sizes[i]);
  }
  const ValueId cropped = b.Slice(x, std::move(starts), std::move(sizes), Ints(b.rank(x), 1));
  return b.Pad(cropped, fill, std::move(low), std::move(high));
}

std::vector<ValueId> ElementIndices(Builder& b, ValueId data, ValueId indices, int64_t axis) {
  if (b.rank(indices) != b.rank(data)) {
    return {
        b.Fail(Invalid("the indices ", b.type(indices), " must have the rank of ", b.type(data)))};
  }
  std::vector<ValueId> all;
  for (int i = 0; i < b.rank(data); ++i) {
    const Dim& size = b.shape(indices)[i];
    if (i != axis) b.RequireAtMost(size, b.shape(data)[i]);
    all.push_back(i == axis ? indices : IotaAt(b, size, i, b.rank(data)));
  }
  return all;
}

}  // namespace thimble
