// Matrix products and attention.
#include <array>
#include <cmath>
#include <limits>

#include "ir/onnx/einsum.h"
#include "ir/onnx/idioms.h"
#include "ir/onnx/lowerings.h"
#include "ir/status.h"

namespace thimble {
namespace {

OnnxResult MatMul(OnnxCall& c) { return c.b.MatMul(c.In(0), c.In(1)); }

OnnxResult Gemm(OnnxCall& c) {
  Builder& b = c.b;
  ASSIGN_OR_RETURN(ValueId left, c.Ranked(0, 2, 2));
  ASSIGN_OR_RETURN(ValueId right, c.Ranked(1, 2, 2));
  if (c.Flag("transA")) left = b.Transpose(left, {1, 0});
  if (c.Flag("transB")) right = b.Transpose(right, {1, 0});
  const double alpha = c.Float("alpha", 1);
  const double beta = c.Has(2) ? c.Float("beta", 1) : 0;
  if (!IsFloat(b.dtype(left)) && (alpha != std::floor(alpha) || beta != std::floor(beta))) {
    return Unsupported("integers with a fractional 'alpha' or 'beta' are not supported");
  }
  const auto times = [&](ValueId x, double factor) {
    return factor == 1 ? x : b.Mul(x, NumberLike(b, x, factor));
  };
  const ValueId product = times(b.MatMul(left, right), alpha);
  if (beta == 0) return product;
  return b.Conform(b.Add(product, times(c.In(2), beta)), b.shape(product));
}

OnnxResult Einsum(OnnxCall& c) {
  std::vector<ValueId> operands(c.inputs().size());
  for (size_t i = 0; i < operands.size(); ++i) operands[i] = c.In(i);
  return BuildEinsum(c.b, c.String("equation"), operands);
}

// Between ONNX's [batch, head, position, size] and the op table's [batch, position, head, size].
ValueId SwapHeads(Builder& b, ValueId x) { return b.Transpose(x, {0, 2, 1, 3}); }

// An input of Attention in the op table's layout.
OnnxResult SplitHeads(OnnxCall& c, size_t input, std::string_view heads_attribute) {
  ASSIGN_OR_RETURN(const ValueId x, c.Ranked(input, 3, 4));
  if (c.b.rank(x) == 4) return SwapHeads(c.b, x);
  const Shape& shape = c.b.shape(x);
  const int64_t heads = c.Int(heads_attribute);
  if (heads < 1) return Invalid("attribute '", heads_attribute, "' must be positive");
  return c.b.Reshape(x, {shape[0], shape[1], heads, FloorDiv(shape[2], heads)});
}

// Keys or values, after those of the past. They are also the output `present`.
OnnxResult WithPast(OnnxCall& c, size_t input, size_t past, size_t present) {
  ASSIGN_OR_RETURN(const ValueId x, SplitHeads(c, input, "kv_num_heads"));
  const ValueId own = SwapHeads(c.b, x);
  const ValueId all = c.Has(past) ? c.b.Concat({c.In(past), own}, 2) : own;
  c.Set(present, all);
  return c.Has(past) ? SwapHeads(c.b, all) : x;
}

// What to add to the scores of `queries` by `keys`, or kNoValue.
ValueId AttentionBias(OnnxCall& c, const Dim& queries, const Dim& keys) {
  Builder& b = c.b;
  const ValueId zero = b.ScalarLike(c.In(0), 0);
  const ValueId masked = NumberLike(b, zero, -std::numeric_limits<double>::infinity());
  ValueId bias = kNoValue;
  const auto allow = [&](ValueId allowed) {
    bias = b.Select(allowed, bias == kNoValue ? zero : bias, masked);
  };
  if (c.Has(3)) {
    if (b.dtype(c.In(3)) == DType::kBool) {
      allow(c.In(3));
    } else {
      bias = b.Cast(c.In(3), b.dtype(zero));
    }
    // From opset 24 on, a mask may cover only the first keys.
    const Shape& shape = b.shape(bias);
    if (c.opset >= 24 && !shape.empty() && ProvablyDifferent(shape.back(), keys)) {
      Shape high(shape.size());
      high.back() = keys - shape.back();
      bias = b.Pad(bias, masked, Shape(shape.size()), high);
    }
  }
  if (c.Flag("is_causal")) {
    const ValueId past = b.DimScalar(c.Has(4) ? b.shape(c.In(4))[2] : 0);
    const ValueId position = b.Add(IotaAt(b, queries, 0, 2), past);
    allow(b.Map(ScalarOp::kLessEqual, {b.Iota(keys), position}));
  }
  if (c.Has(6)) allow(b.Map(ScalarOp::kLess, {b.Iota(keys), AlignAt(b, c.In(6), 0, 4)}));
  return bias;
}

OnnxResult Attention(OnnxCall& c) {
  Builder& b = c.b;
  // The composite neither caps its scores nor shows them.
  if (c.Float("softcap", 0) != 0 || c.Wants(3)) return c.UseStandardFunction();
  ASSIGN_OR_RETURN(const ValueId q, SplitHeads(c, 0, "q_num_heads"));
  ASSIGN_OR_RETURN(const ValueId k, WithPast(c, 1, 4, 1));
  ASSIGN_OR_RETURN(const ValueId v, WithPast(c, 2, 5, 2));
  RETURN_IF_ERROR(b.status());
  const Shape& shape = b.shape(q);
  ASSIGN_OR_RETURN(const Ints fixed, FixedSizes({shape[2], shape[3], b.shape(k)[2]}));
  const double scale = c.Float("scale", 1 / std::sqrt(static_cast<double>(fixed[1])));
  // A query that may see no key gives zeros, as in PyTorch.
  const ValueId y = b.Attention(q, k, v, AttentionBias(c, shape[1], b.shape(k)[1]), scale,
                                /*zero_nans=*/c.Has(3) || c.Has(6));
  if (b.rank(c.In(0)) == 4) return SwapHeads(b, y);
  return b.Reshape(y, {shape[0], shape[1], shape[2] * b.shape(v)[3]});
}

constexpr auto kLowerings = std::to_array<OnnxLowering>({
    {"Attention", Attention, 3, 7,
     "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision"},
    {"Einsum", Einsum, 1, OnnxLowering::kAny, "equation", OnnxLowering::kWide},
    {"Gemm", Gemm, 2, 3, "alpha beta broadcast transA transB", OnnxLowering::kWide},
    {"MatMul", MatMul, 2, 2},
});

}  // namespace

absl::Span<const OnnxLowering> MatrixLowerings() { return kLowerings; }

}  // namespace thimble
