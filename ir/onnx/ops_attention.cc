// The standard's ops for attention.
#include <array>
#include <limits>

#include "ir/onnx/attention.h"
#include "ir/onnx/idioms.h"
#include "ir/onnx/lowerings.h"
#include "ir/status.h"

namespace thimble {
namespace {

// An input of Attention in the op table's layout.
OnnxResult HeadsIn(OnnxCall& c, size_t input, std::string_view heads_attribute) {
  ASSIGN_OR_RETURN(const ValueId x, c.Ranked(input, 3, 4));
  if (c.b.rank(x) == 4) return SwapHeads(c.b, x);
  ASSIGN_OR_RETURN(const int64_t heads, HeadCount(c, heads_attribute));
  return SplitHeads(c.b, x, heads);
}

// What to add to the scores of `queries` by `keys`, or kNoValue.
ValueId AttentionBias(OnnxCall& c, const Dim& queries, const Dim& keys) {
  constexpr double kMasked = -std::numeric_limits<double>::infinity();
  Builder& b = c.b;
  const DType type = b.dtype(c.In(0));
  ValueId bias = kNoValue;
  const auto allow = [&](ValueId allowed) { bias = MaskScores(b, bias, allowed, type, kMasked); };
  if (c.Has(3)) {
    if (b.dtype(c.In(3)) == DType::kBool) {
      allow(c.In(3));
    } else {
      bias = b.Cast(c.In(3), type);
    }
    // From opset 24 on, a mask may cover only the first keys.
    const Shape& shape = b.shape(bias);
    if (c.opset >= 24 && !shape.empty() && ProvablyDifferent(shape.back(), keys)) {
      Shape high(shape.size());
      high.back() = keys - shape.back();
      bias = b.Pad(bias, NumberLike(b, bias, kMasked), Shape(shape.size()), high);
    }
  }
  if (c.Flag("is_causal")) {
    allow(NotAhead(b, queries, keys, b.DimScalar(c.Has(4) ? b.shape(c.In(4))[2] : 0)));
  }
  if (c.Has(6)) allow(b.Map(ScalarOp::kLess, {b.Iota(keys), AlignAt(b, c.In(6), 0, 4)}));
  return bias;
}

OnnxResult Attention(OnnxCall& c) {
  Builder& b = c.b;
  AttentionParts parts = {.scale = c.Float("scale", 0),
                          .softcap = c.Float("softcap", 0),
                          .zero_nans = c.Has(3) || c.Has(6)};
  ASSIGN_OR_RETURN(parts.q, HeadsIn(c, 0, "q_num_heads"));
  ASSIGN_OR_RETURN(const ValueId k, HeadsIn(c, 1, "kv_num_heads"));
  ASSIGN_OR_RETURN(const ValueId v, HeadsIn(c, 2, "kv_num_heads"));
  parts.k = AfterPast(c, k, 4, 1);
  parts.v = AfterPast(c, v, 5, 2);
  RETURN_IF_ERROR(b.status());
  parts.bias = AttentionBias(c, b.shape(parts.q)[1], b.shape(parts.k)[1]);
  AttentionStages stages = {};
  ASSIGN_OR_RETURN(const ValueId y, Attend(b, parts, c.Wants(3) ? &stages : nullptr));
  if (c.Wants(3)) {
    const std::array shown = {stages.scaled, stages.capped, stages.biased, stages.weights};
    const int64_t mode = c.Int("qk_matmul_output_mode", 0);
    if (mode < 0 || mode > 3) return Invalid("attribute 'qk_matmul_output_mode' must be 0 to 3");
    c.Set(3, b.Cast(shown[mode], b.dtype(parts.q)));
  }
  return b.rank(c.In(0)) == 4 ? SwapHeads(b, y) : JoinHeads(b, y);
}

OnnxResult FlexAttention(OnnxCall& c) {
  Builder& b = c.b;
  for (size_t input = 0; input < 3; ++input) RETURN_IF_ERROR(c.Ranked(input, 4, 4).status());
  const AttentionParts parts = {SwapHeads(b, c.In(0)), SwapHeads(b, c.In(1)), SwapHeads(b, c.In(2)),
                                kNoValue, c.Float("scale", 0)};
  if (!c.HasAttribute("score_mod") && !c.HasAttribute("prob_mod")) {
    ASSIGN_OR_RETURN(const ValueId y, Attend(b, parts));
    return SwapHeads(b, y);
  }
  const DType usual = b.dtype(parts.q) == DType::kF64 ? DType::kF64 : DType::kF32;
  ASSIGN_OR_RETURN(const DType type, c.Type("softmax_precision", usual));
  const auto modify = [&](std::string_view graph, ValueId x) -> OnnxResult {
    if (!c.HasAttribute(graph)) return x;
    ASSIGN_OR_RETURN(const ValueList changed, c.Inline(graph, {x}));
    if (changed.size() != 1 || !c.run.IsTensor(changed[0])) {
      return Invalid("attribute '", graph, "' must give one tensor");
    }
    return b.Conform(b.Cast(changed[0], type), b.shape(x));
  };
  ASSIGN_OR_RETURN(ValueId x, AttentionScores(b, parts, type));
  ASSIGN_OR_RETURN(x, modify("score_mod", x));
  ASSIGN_OR_RETURN(x, modify("prob_mod", b.Softmax(x, 3)));
  return SwapHeads(b, WeighValues(b, x, parts.v));
}

constexpr auto kAttentionOps = std::to_array<OnnxLowering>({
    {"Attention", Attention, 3, 7,
     "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision"},
    {"ai.onnx.preview.FlexAttention", FlexAttention, 3, 3,
     "prob_mod scale score_mod softmax_precision"},
});

}  // namespace

absl::Span<const OnnxLowering> AttentionLowerings() { return kAttentionOps; }

}  // namespace thimble
