#include "ir/onnx/attention.h"

#include <cmath>
#include <vector>

#include "ir/onnx/idioms.h"
#include "ir/status.h"

namespace thimble {
namespace {

// Checks that the heads fit each other.
absl::StatusOr<double> ScaleOfScores(Builder& b, const AttentionParts& parts) {
  RETURN_IF_ERROR(b.status());
  const Shape& q = b.shape(parts.q);
  ASSIGN_OR_RETURN(const Ints fixed, FixedSizes({q[2], q[3], b.shape(parts.k)[2]}));
  if (fixed[2] < 1 || fixed[0] % fixed[2] != 0) {
    return Invalid(fixed[0], " heads of queries cannot share ", fixed[2], " heads of keys");
  }
  return parts.scale != 0 ? parts.scale : 1 / std::sqrt(static_cast<double>(fixed[1]));
}

// [batch, head, rows, size] times [batch, group, size, columns].
ValueId GroupedProduct(Builder& b, ValueId left, ValueId right) {
  if (!b.ok()) return kNoValue;
  const Shape& l = b.shape(left);
  const Shape& r = b.shape(right);
  b.RequireEqual(l[0], r[0]);
  const ValueId rows = b.Reshape(left, {l[0], r[1], FloorDiv(l[1], r[1]) * l[2], l[3]});
  return b.Reshape(b.MatMul(rows, right), {l[0], l[1], l[2], r[3]});
}

ValueId SoftmaxBesideSink(Builder& b, ValueId scores, ValueId sink) {
  if (sink == kNoValue || !b.ok()) return b.Softmax(scores, 3);
  const Shape& shape = b.shape(scores);
  const ValueId column = b.Broadcast(AlignAt(b, b.Cast(sink, b.dtype(scores)), 1, 4),
                                     {shape[0], shape[1], shape[2], 1});
  return b.SliceAxis(b.Softmax(b.Concat({scores, column}, 3), 3), 3, 0, shape[3]);
}

}  // namespace

ValueId SwapHeads(Builder& b, ValueId x) { return b.Transpose(x, {0, 2, 1, 3}); }

ValueId SplitHeads(Builder& b, ValueId x, int64_t heads) {
  if (b.rank(x) != 3) return b.Fail(Invalid("expected rank 3, but got ", b.type(x)));
  const Shape& shape = b.shape(x);
  const Dim size = FloorDiv(shape[2], heads);
  b.RequireEqual(size * heads, shape[2]);
  return b.Reshape(x, {shape[0], shape[1], heads, size});
}

ValueId JoinHeads(Builder& b, ValueId x) {
  if (!b.ok()) return kNoValue;
  const Shape& shape = b.shape(x);
  return b.Reshape(x, {shape[0], shape[1], shape[2] * shape[3]});
}

absl::StatusOr<int64_t> HeadCount(OnnxCall& c, std::string_view attribute) {
  const int64_t heads = c.Int(attribute);
  if (heads >= 1 && heads <= kMaxSymbolValue) return heads;
  return Invalid("attribute '", attribute, "' must be from 1 to ", kMaxSymbolValue);
}

ValueId AfterPast(OnnxCall& c, ValueId x, size_t past, size_t present) {
  const ValueId own = SwapHeads(c.b, x);
  const ValueId all = c.Has(past) ? c.b.Concat({c.In(past), own}, 2) : own;
  c.Set(present, all);
  return c.Has(past) ? SwapHeads(c.b, all) : x;
}

ValueId MaskScores(Builder& b, ValueId bias, ValueId allowed, DType type, double otherwise) {
  const ValueId zero = b.Scalar(type, 0);
  return b.Select(allowed, bias == kNoValue ? zero : bias, NumberLike(b, zero, otherwise));
}

ValueId NotAhead(Builder& b, const Dim& queries, const Dim& keys, ValueId first) {
  const ValueId position = b.Add(IotaAt(b, queries, 0, 2), first);
  return b.Map(ScalarOp::kLessEqual, {b.Iota(keys), position});
}

absl::StatusOr<ValueId> AttentionScores(Builder& b, const AttentionParts& parts, DType type) {
  ASSIGN_OR_RETURN(const double scale, ScaleOfScores(b, parts));
  const ValueId keys = b.Transpose(b.Cast(parts.k, type), {0, 2, 3, 1});
  return Times(b, GroupedProduct(b, SwapHeads(b, b.Cast(parts.q, type)), keys), scale);
}

ValueId WeighValues(Builder& b, ValueId weights, ValueId v) {
  const ValueId values = SwapHeads(b, b.Cast(v, b.dtype(weights)));
  return b.Cast(SwapHeads(b, GroupedProduct(b, weights, values)), b.dtype(v));
}

absl::StatusOr<ValueId> Attend(Builder& b, const AttentionParts& parts, AttentionStages* stages) {
  if (parts.softcap == 0 && parts.sink == kNoValue && stages == nullptr) {
    ASSIGN_OR_RETURN(const double scale, ScaleOfScores(b, parts));
    return b.Attention(parts.q, parts.k, parts.v, parts.bias, scale, parts.zero_nans);
  }
  const DType wide = b.dtype(parts.q) == DType::kF64 ? DType::kF64 : DType::kF32;
  AttentionStages s = {};
  ASSIGN_OR_RETURN(s.scaled, AttentionScores(b, parts, wide));
  s.capped = s.scaled;
  if (parts.softcap != 0) {
    const ValueId bent = b.Map(ScalarOp::kTanh, {Times(b, s.scaled, 1 / parts.softcap)});
    s.capped = Times(b, bent, parts.softcap);
  }
  s.biased = s.capped;
  if (parts.bias != kNoValue) {
    s.biased = b.Conform(b.Add(s.capped, b.Cast(parts.bias, wide)), b.shape(s.capped));
  }
  s.weights = SoftmaxBesideSink(b, s.biased, parts.sink);
  if (parts.zero_nans) {
    s.weights = b.Select(b.Map(ScalarOp::kIsNan, {s.weights}), b.Scalar(wide, 0), s.weights);
  }
  if (stages != nullptr) *stages = s;
  return WeighValues(b, s.weights, parts.v);
}

ValueId RotateHeads(Builder& b, ValueId x, ValueId positions, ValueId cos, ValueId sin,
                    bool interleaved) {
  if (b.rank(cos) != 2) b.Fail(Invalid("expected tables of rank 2, but got ", b.type(cos)));
  if (!b.ok()) return kNoValue;
  const Shape& shape = b.shape(x);
  const Dim& pairs = b.shape(cos)[1];
  b.RequireAtMost(2 * pairs, shape[3]);
  const ValueId rows = AlignAt(b, b.ExpandRank(positions, 2), 0, 3);
  const auto half = [&](int64_t which) {
    return b.SliceAxis(x, 3, interleaved ? which : which * pairs, pairs, interleaved ? 2 : 1);
  };
  const auto [first, second] =
      Rotate(b, half(0), half(1), b.Gather(cos, {rows}, 0), b.Gather(sin, {rows}, 0));
  std::vector<ValueId> parts = {first, second};
  if (interleaved) {
    const ValueId joined = b.Concat({AlignAt(b, first, 0, 5), AlignAt(b, second, 0, 5)}, 4);
    parts = {b.Reshape(joined, {shape[0], shape[1], shape[2], 2 * pairs})};
  }
  if (2 * pairs != shape[3]) parts.push_back(b.SliceAxis(x, 3, 2 * pairs, shape[3] - 2 * pairs));
  return b.Conform(b.Concat(std::move(parts), 3), shape);
}

}  // namespace thimble
