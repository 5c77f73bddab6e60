// ONNX Runtime's own ops for attention, with the meaning that its CPU kernels give them.
#include <array>
#include <limits>

#include "ir/onnx/attention.h"
#include "ir/onnx/idioms.h"
#include "ir/onnx/lowerings.h"
#include "ir/status.h"

namespace thimble {
namespace {

constexpr double kNeverSeen = -std::numeric_limits<double>::infinity();

// Whether each key is no padding. The mask has one flag for each key or score, or for each example
// its end, and perhaps after all ends each one's start.
OnnxResult UnpaddedKeys(OnnxCall& c, size_t input, const Dim& batch, const Dim& keys) {
  Builder& b = c.b;
  ASSIGN_OR_RETURN(const ValueId given, c.Ranked(input, 1, 3));
  const Shape& shape = b.shape(given);
  const ValueId mask = b.Cast(given, DType::kI64);
  if (shape.size() > 1) {
    const ValueId flags =
        b.Reshape(mask, {shape[0], 1, shape.size() == 3 ? shape[1] : 1, shape.back()});
    return b.Map(ScalarOp::kLess, {b.DimScalar(0), flags});
  }
  const bool has_starts = shape[0] == 2 * batch;
  b.RequireEqual(shape[0], has_starts ? 2 * batch : batch);
  const auto before = [&](const Dim& first) {
    return b.Map(ScalarOp::kLess,
                 {b.Iota(keys), AlignAt(b, b.SliceAxis(mask, 0, first, batch), 0, 4)});
  };
  if (!has_starts) return before(0);
  return b.Map(ScalarOp::kAnd, {before(0), b.Map(ScalarOp::kNot, {before(batch)})});
}

// What Attention and MultiHeadAttention do once they have their heads. `past` counts the old keys.
OnnxResult AttendWithPadding(OnnxCall& c, AttentionParts parts, const Dim& past, size_t mask,
                             size_t bias) {
  Builder& b = c.b;
  RETURN_IF_ERROR(b.status());
  const Shape& q = b.shape(parts.q);
  const Dim& keys = b.shape(parts.k)[1];
  const DType type = b.dtype(parts.q);
  parts.scale = c.Float("scale", 0);
  if (c.Has(mask)) {
    ASSIGN_OR_RETURN(const ValueId unpadded, UnpaddedKeys(c, mask, q[0], keys));
    parts.bias = MaskScores(b, kNoValue, unpadded, type, c.Float("mask_filter_value", -10000));
  }
  if (c.Has(bias)) parts.bias = c.Has(mask) ? b.Add(parts.bias, c.In(bias)) : c.In(bias);
  if (c.Flag("unidirectional")) {
    ValueId seen = NotAhead(b, q[1], keys, b.DimScalar(past));
    // With more new keys than queries, the last query still sees them all.
    if (keys != past + q[1]) {
      const ValueId is_last =
          b.Map(ScalarOp::kEqual, {IotaAt(b, q[1], 2, 4), b.DimScalar(q[1] - 1)});
      seen = b.Map(ScalarOp::kOr, {seen, is_last});
    }
    parts.bias = MaskScores(b, parts.bias, seen, type, kNeverSeen);
  }
  ASSIGN_OR_RETURN(const ValueId y, Attend(b, parts));
  return JoinHeads(b, y);
}

OnnxResult ProjectedAttention(OnnxCall& c) {
  Builder& b = c.b;
  if (c.Flag("do_rotary") || c.Flag("past_present_share_buffer")) {
    return Unsupported("'do_rotary' and 'past_present_share_buffer' are not supported");
  }
  ASSIGN_OR_RETURN(const ValueId x, c.Ranked(0, 3, 3));
  ASSIGN_OR_RETURN(const ValueId w, c.Ranked(1, 2, 2));
  ASSIGN_OR_RETURN(const int64_t heads, HeadCount(c, "num_heads"));
  Shape widths = ToShape(c.IntList("qkv_hidden_sizes", Ints()));
  if (widths.empty()) widths.assign(3, FloorDiv(b.shape(w)[1], 3));
  if (widths.size() != 3) return Invalid("attribute 'qkv_hidden_sizes' must hold three sizes");
  RETURN_IF_ERROR(CheckShape(widths));
  b.RequireEqual(widths[0] + widths[1] + widths[2], b.shape(w)[1]);
  ValueId all = b.MatMul(x, w);
  if (c.Has(2)) all = b.Add(all, b.Conform(c.In(2), {b.shape(w)[1]}));
  const auto part = [&](const Dim& start, int which) {
    return SplitHeads(b, b.SliceAxis(all, 2, start, widths[which]), heads);
  };
  AttentionParts parts = {part(0, 0), part(widths[0], 1), part(widths[0] + widths[1], 2)};
  Dim past;
  if (c.Has(4) || c.Wants(1)) {
    // The cache is [2, batch, head, position, size], keys first.
    const auto row = [&](ValueId own) { return b.ExpandRank(SwapHeads(b, own), 5); };
    ValueId present = b.Concat({row(parts.k), row(parts.v)}, 0);
    if (c.Has(4)) present = b.Concat({c.In(4), present}, 3);
    RETURN_IF_ERROR(b.status());
    if (c.Has(4)) past = b.shape(c.In(4))[3];
    const auto cached = [&](int which) {
      return SwapHeads(b,
                       b.Reshape(b.SliceAxis(present, 0, which, 1), SubShape(b.shape(present), 1)));
    };
    parts.k = cached(0);
    parts.v = cached(1);
    c.Set(1, present);
  }
  return AttendWithPadding(c, parts, past, 3, 5);
}

OnnxResult MultiHeadAttention(OnnxCall& c) {
  Builder& b = c.b;
  if (c.Has(8) || c.Has(9) || c.Wants(3)) {
    return Unsupported("a cache of fixed size, and the output of scores, are not supported");
  }
  ASSIGN_OR_RETURN(const int64_t heads, HeadCount(c, "num_heads"));
  // Of [batch, position, head, 2 or 3, size].
  const auto unpack = [&](ValueId packed, int64_t count, int64_t which) {
    const Shape& s = b.shape(packed);
    b.RequireEqual(s[3], count);
    return b.Reshape(b.SliceAxis(packed, 3, which, 1), {s[0], s[1], heads, s[4]});
  };
  std::array<ValueId, 3> own = {};
  // Keys and values in ONNX's layout come from a cache, and have had their bias.
  const bool cached = c.Has(1) && b.rank(c.In(1)) == 4;
  for (int i = 0; i < 3; ++i) {
    if (b.rank(c.In(0)) == 5) {
      own[i] = unpack(c.In(0), 3, i);
    } else if (i > 0 && b.rank(c.In(1)) == 5) {
      own[i] = unpack(c.In(1), 2, i - 1);
    } else {
      own[i] = i > 0 && cached ? SwapHeads(b, c.In(i)) : SplitHeads(b, c.In(i), heads);
    }
  }
  RETURN_IF_ERROR(b.status());
  Dim start;
  for (int i = 0; i < 3 && c.Has(3); ++i) {
    const Shape each = SubShape(b.shape(own[i]), 2);
    const ValueId bias = b.Reshape(b.SliceAxis(c.In(3), 0, start, ElementCount(each)), each);
    if (i == 0 || !cached) own[i] = b.Add(own[i], bias);
    start = start + ElementCount(each);
  }
  if (c.Has(3)) b.RequireEqual(ElementCount(b.shape(c.In(3))), start);
  const AttentionParts parts = {own[0], AfterPast(c, own[1], 6, 1), AfterPast(c, own[2], 7, 2)};
  RETURN_IF_ERROR(b.status());
  return AttendWithPadding(c, parts, c.Has(6) ? b.shape(c.In(6))[2] : 0, 4, 5);
}

// The cache in the input `past`, grown to `room`, with each example's new keys or values `x` from
// its position in `first` on, and zeros after them. It is also the output `present`.
ValueId WrittenCache(OnnxCall& c, ValueId x, ValueId first, const Dim& room, size_t past,
                     size_t present) {
  Builder& b = c.b;
  if (!b.ok()) return kNoValue;
  const Shape& shape = b.shape(x);
  const ValueId zero = b.ScalarLike(x, 0);
  ValueId cache = b.Broadcast(zero, {shape[0], shape[2], room, shape[3]});
  if (c.Has(past)) {
    const Dim& length = b.shape(c.In(3))[2];
    const ValueId old = b.Conform(c.In(past), {shape[0], shape[2], length, shape[3]});
    const ValueId kept = b.Map(ScalarOp::kLess, {IotaAt(b, room, 2, 4), AlignAt(b, first, 0, 4)});
    cache = b.Select(kept, b.Pad(old, zero, Shape(4), {0, 0, room - length, 0}), zero);
  }
  const ValueId positions = b.Add(AlignAt(b, first, 0, 3), b.Iota(shape[1]));
  cache =
      b.Scatter(cache, SwapHeads(b, x),
                {IotaAt(b, shape[0], 0, 3), IotaAt(b, shape[2], 1, 3), positions}, 0, "replace");
  c.Set(present, cache);
  return SwapHeads(b, cache);
}

OnnxResult GroupQueryAttention(OnnxCall& c) {
  Builder& b = c.b;
  if (c.Wants(3)) return Unsupported("the output of scores is not supported");
  ASSIGN_OR_RETURN(const ValueId x, c.Ranked(0, 3, 3));
  if (c.Has(3) || c.Has(4)) RETURN_IF_ERROR(c.Ranked(3, 4, 4).status());
  ASSIGN_OR_RETURN(const int64_t heads, HeadCount(c, "num_heads"));
  ASSIGN_OR_RETURN(const int64_t groups, HeadCount(c, "kv_num_heads"));
  ASSIGN_OR_RETURN(const Dim total, c.DimIn(6));
  const Dim& batch = b.shape(x)[0];
  const Dim& queries = b.shape(x)[1];
  b.RequireAtMost(queries, total);
  const auto heads_of = [&](size_t input, int64_t start, int64_t count) {
    if (c.Has(1)) return SplitHeads(b, c.In(input), count);
    return b.SliceAxis(SplitHeads(b, x, heads + 2 * groups), 2, start, count);
  };
  AttentionParts parts = {heads_of(0, 0, heads), heads_of(1, heads, groups),
                          heads_of(2, heads + groups, groups)};

  // Input 5 has each example's last position. A first prompt starts at 0, whatever its padding.
  const ValueId last = b.Cast(b.Reshape(c.In(5), {batch}), DType::kI64);
  const ValueId is_prompt = b.Map(ScalarOp::kEqual, {b.DimScalar(queries), b.DimScalar(total)});
  const ValueId first = b.Select(is_prompt, b.DimScalar(0), b.Sub(last, b.DimScalar(queries - 1)));
  for (ValueId* turned : {&parts.q, &parts.k}) {
    if (!c.Flag("do_rotary")) break;
    const ValueId positions = c.Has(9) ? c.In(9) : b.Add(AlignAt(b, first, 0, 2), b.Iota(queries));
    *turned = RotateHeads(b, *turned, positions, c.In(7), c.In(8), c.Flag("rotary_interleaved"));
  }
  const Dim room = c.Has(3) ? Max(total, b.shape(c.In(3))[2]) : total;
  parts.k = b.SliceAxis(WrittenCache(c, parts.k, first, room, 3, 1), 1, 0, total);
  parts.v = b.SliceAxis(WrittenCache(c, parts.v, first, room, 4, 2), 1, 0, total);

  const ValueId start = AlignAt(b, first, 0, 4);
  ValueId seen = NotAhead(b, queries, total, start);
  if (const int64_t window = c.Int("local_window_size", -1); window >= 0) {
    const ValueId too_old = NotAhead(b, queries, total, b.Sub(start, b.DimScalar(window)));
    seen = b.Map(ScalarOp::kAnd, {seen, b.Map(ScalarOp::kNot, {too_old})});
  }
  parts.bias = MaskScores(b, c.Has(10) ? c.In(10) : kNoValue, seen, b.dtype(x), kNeverSeen);
  parts.scale = c.Float("scale", 0);
  parts.softcap = c.Float("softcap", 0);
  if (c.Int("smooth_softmax", 0) == 1) parts.sink = b.ScalarLike(x, 0);
  if (c.Has(11)) parts.sink = c.In(11);
  ASSIGN_OR_RETURN(const ValueId y, Attend(b, parts));
  return JoinHeads(b, y);
}

OnnxResult RotaryFromTables(OnnxCall& c) {
  Builder& b = c.b;
  if (c.Flag("is_packed_batching")) return Unsupported("'is_packed_batching' is not supported");
  ASSIGN_OR_RETURN(const ValueId x, c.Ranked(0, 3, 4));
  ASSIGN_OR_RETURN(ValueId positions, c.Ranked(1, 0, 2));
  ASSIGN_OR_RETURN(const ValueId table, c.Ranked(2, 2, 2));
  const Shape& shape = b.shape(x);
  const int64_t turned = c.Int("rotary_embedding_dim", 0);
  const Dim pairs = turned > 0 ? turned / 2 : b.shape(table)[1];
  b.RequireAtMost(pairs, b.shape(table)[1]);
  int64_t heads = 1;
  if (shape.size() == 3 && turned > 0) {
    ASSIGN_OR_RETURN(heads, HeadCount(c, "num_heads"));
  } else if (shape.size() == 3) {
    ASSIGN_OR_RETURN(const Ints fixed, FixedSizes({shape[2], 2 * pairs}));
    if (fixed[1] < 1 || fixed[1] > fixed[0]) return Invalid("the tables do not fit ", b.type(x));
    heads = fixed[0] / fixed[1];
  }
  // A single number is the position of the first element.
  if (b.rank(positions) < 2) positions = b.Add(c.ScalarIn(1), b.Iota(shape[shape.size() - 2]));
  const ValueId y = RotateHeads(b, shape.size() == 3 ? SplitHeads(b, x, heads) : SwapHeads(b, x),
                                positions, b.SliceAxis(table, 1, 0, pairs),
                                b.SliceAxis(c.In(3), 1, 0, pairs), c.Flag("interleaved"));
  return shape.size() == 3 ? JoinHeads(b, y) : SwapHeads(b, y);
}

constexpr auto kFusedAttentionOps = std::to_array<OnnxLowering>({
    {"com.microsoft.Attention", ProjectedAttention, 2, 7,
     "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes "
     "rotary_embedding_dim scale unidirectional"},
    {"com.microsoft.GroupQueryAttention", GroupQueryAttention, 1, 12,
     "do_rotary kv_num_heads local_window_size num_heads qk_output rotary_interleaved scale "
     "smooth_softmax softcap"},
    {"com.microsoft.MultiHeadAttention", MultiHeadAttention, 1, 10,
     "mask_filter_value num_heads scale unidirectional"},
    // ONNX Runtime reads `scale`, and does nothing with it.
    {"com.microsoft.RotaryEmbedding", RotaryFromTables, 4, 4,
     "interleaved is_packed_batching num_heads rotary_embedding_dim scale"},
});

}  // namespace

absl::Span<const OnnxLowering> FusedAttentionLowerings() { return kFusedAttentionOps; }

}  // namespace thimble
