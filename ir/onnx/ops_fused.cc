// ONNX Runtime's own fusions of activations and products. Its norms are in ops_norm.cc.
#include <algorithm>
#include <array>
#include <vector>

#include "ir/onnx/idioms.h"
#include "ir/onnx/lowerings.h"
#include "ir/status.h"

namespace thimble {
namespace {

// Of input 0, plus input 1 if there is one.
template <ScalarOp kGelu>
OnnxResult BiasedGelu(OnnxCall& c) {
  return c.b.Map(kGelu, {c.Has(1) ? c.b.Add(c.In(0), c.In(1)) : c.In(0)});
}

OnnxResult QuickGelu(OnnxCall& c) {
  const ValueId gate = c.b.Map(ScalarOp::kSigmoid, {Times(c.b, c.In(0), c.Float("alpha", 1.702F))});
  return c.b.Mul(c.In(0), gate);
}

OnnxResult FusedMatMul(OnnxCall& c) {
  Builder& b = c.b;
  const auto operand = [&](size_t input, std::string_view batch, std::string_view matrix) {
    Ints perm = Axes(b.rank(c.In(input)));
    if (perm.size() < 2) return c.In(input);
    // The first axis is then the rows.
    if (c.Flag(batch)) std::rotate(perm.begin(), perm.begin() + 1, perm.end() - 1);
    if (c.Flag(matrix)) std::swap(perm.back(), perm[perm.size() - 2]);
    return b.Transpose(c.In(input), perm);
  };
  const ValueId left = operand(0, "transBatchA", "transA");
  return Times(b, b.MatMul(left, operand(1, "transBatchB", "transB")), c.Float("alpha", 1));
}

// The attribute `activation` on `x`, with the numbers that it takes.
OnnxResult Activated(OnnxCall& c, ValueId x, std::vector<double> numbers) {
  Builder& b = c.b;
  numbers.resize(2);
  const std::string name = c.String("activation");
  const auto number = [&](double value) { return NumberLike(b, x, value); };
  if (name == "Relu") return b.Map(ScalarOp::kMax, {x, number(0)});
  if (name == "Tanh") return b.Map(ScalarOp::kTanh, {x});
  if (name == "Sigmoid") return b.Map(ScalarOp::kSigmoid, {x});
  if (name == "Clip") return Clamp(b, x, number(numbers[0]), number(numbers[1]));
  if (name == "HardSigmoid") {
    return Clamp(b, Plus(b, Times(b, x, numbers[0]), numbers[1]), number(0), number(1));
  }
  if (name == "LeakyRelu") {
    return b.Select(b.Map(ScalarOp::kLess, {x, number(0)}), Times(b, x, numbers[0]), x);
  }
  return Unsupported("activation '", name, "' is not supported");
}

OnnxResult FusedGemm(OnnxCall& c) {
  ASSIGN_OR_RETURN(const ValueId y, FindLowering("Gemm")->lower(c));
  const bool is_ramp = c.String("activation") == "HardSigmoid";
  return Activated(
      c, y, {c.Float("activation_alpha", is_ramp ? 0.2F : 0.01F), c.Float("activation_beta", 0.5)});
}

OnnxResult FusedConv(OnnxCall& c) {
  ASSIGN_OR_RETURN(ValueId y, FindLowering("Conv")->lower(c));
  if (c.Has(3)) y = c.b.Add(y, c.In(3));
  if (!c.HasAttribute("activation")) return y;
  ASSIGN_OR_RETURN(std::vector<double> numbers, c.Reals("activation_params"));
  return Activated(c, y, std::move(numbers));
}

constexpr auto kFusedOps = std::to_array<OnnxLowering>({
    {"com.microsoft.BiasGelu", BiasedGelu<ScalarOp::kGelu>, 2, 2},
    {"com.microsoft.FastGelu", BiasedGelu<ScalarOp::kGeluTanh>, 1, 2},
    {"com.microsoft.FusedConv", FusedConv, 2, 4,
     "activation activation_params auto_pad dilations group kernel_shape pads strides"},
    {"com.microsoft.FusedGemm", FusedGemm, 2, 3,
     "activation activation_alpha activation_beta alpha beta transA transB"},
    {"com.microsoft.FusedMatMul", FusedMatMul, 2, 2, "alpha transA transB transBatchA transBatchB"},
    {"com.microsoft.Gelu", BiasedGelu<ScalarOp::kGelu>},
    {"com.microsoft.QuickGelu", QuickGelu, 1, 1, "alpha"},
});

}  // namespace

absl::Span<const OnnxLowering> FusedLowerings() { return kFusedOps; }

}  // namespace thimble
