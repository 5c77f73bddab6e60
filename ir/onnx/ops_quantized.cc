// Linear quantisation, and the products of quantised tensors, computed exactly in wider types.
#include <array>

#include "ir/onnx/convolve.h"
#include "ir/onnx/idioms.h"
#include "ir/onnx/lowerings.h"
#include "ir/status.h"

namespace thimble {
namespace {

bool IsSingle(Builder& b, ValueId x) { return ElementCount(b.shape(x)) == 1; }

// A scale or zero point that broadcasts against input 0: one in all, one for each position along
// the node's axis, or one for each block along it.
OnnxResult Parameter(OnnxCall& c, size_t input) {
  Builder& b = c.b;
  const ValueId parameter = c.In(input);
  if (IsSingle(b, parameter)) return b.Reshape(parameter, {});
  const int rank = b.rank(c.In(0));
  ASSIGN_OR_RETURN(const int64_t axis, c.Axis(rank, 1));
  Shape shape = b.shape(c.In(0));
  const Dim size = shape[axis];
  const int64_t block = c.Int("block_size", 0);
  if (block <= 0) return AlignAt(b, b.Conform(parameter, {size}), axis, rank);
  shape[axis] = CeilDiv(size, block);
  const ValueId positions = b.Iota(size);
  const ValueId blocks = b.Div(positions, b.DimScalar(block));
  return b.Gather(b.Conform(parameter, shape), {blocks}, axis);
}

// Rounds `real`, adds the zero point if there is one, and saturates.
ValueId Saturate(Builder& b, ValueId real, ValueId zero_point, DType type) {
  if (!IsInteger(type)) return b.Fail(Unsupported("quantising to ", type, " is not supported"));
  ValueId whole = b.Map(ScalarOp::kRound, {real});
  if (zero_point != kNoValue) {
    const DType wide = b.dtype(real) == DType::kF64 ? DType::kF64 : DType::kF32;
    whole = b.Map(ScalarOp::kAdd, {b.Cast(whole, wide), b.Cast(zero_point, wide)});
  }
  return b.Cast(whole, type);
}

OnnxResult QuantizeLinear(OnnxCall& c) {
  Builder& b = c.b;
  ASSIGN_OR_RETURN(const DType type,
                   c.Type("output_dtype", c.Has(2) ? b.dtype(c.In(2)) : DType::kU8));
  const DType scale_type = b.dtype(c.In(1));
  ASSIGN_OR_RETURN(const DType precision,
                   c.Type("precision", IsFloat(scale_type) ? scale_type : DType::kF64));
  ASSIGN_OR_RETURN(const ValueId scale, Parameter(c, 1));
  ASSIGN_OR_RETURN(const ValueId zero_point, c.Has(2) ? Parameter(c, 2) : kNoValue);
  const ValueId real =
      b.Map(ScalarOp::kDiv, {b.Cast(c.In(0), precision), b.Cast(scale, precision)});
  return Saturate(b, real, zero_point, type);
}

OnnxResult DequantizeLinear(OnnxCall& c) {
  Builder& b = c.b;
  ASSIGN_OR_RETURN(const DType type, c.Type("output_dtype", b.dtype(c.In(1))));
  ValueId x = b.Cast(c.In(0), DType::kF32);
  if (c.Has(2)) {
    ASSIGN_OR_RETURN(const ValueId zero_point, Parameter(c, 2));
    x = b.Sub(x, b.Cast(zero_point, DType::kF32));
  }
  ASSIGN_OR_RETURN(const ValueId scale, Parameter(c, 1));
  return b.Cast(b.Mul(x, b.Cast(scale, DType::kF32)), type);
}

// An input as `type`. If it is a vector, it is aligned so that `trailing` axes follow it.
ValueId Aligned(OnnxCall& c, size_t input, int trailing, DType type) {
  Builder& b = c.b;
  const ValueId x = b.Cast(c.In(input), type);
  if (IsSingle(b, x)) return b.Reshape(x, {});
  return b.rank(x) == 1 ? AlignAt(b, x, 0, trailing + 1) : x;
}

// An input less its zero point, as `type`.
ValueId Centered(OnnxCall& c, size_t input, size_t zero_point, int trailing, DType type) {
  const ValueId x = c.b.Cast(c.In(input), type);
  if (!c.Has(zero_point)) return x;
  return c.b.Conform(c.b.Sub(x, Aligned(c, zero_point, trailing, type)), c.b.shape(x));
}

// Each operand is given by its input, and that of its zero point.
using Operand = std::array<size_t, 2>;

ValueId IntegerProduct(OnnxCall& c, Operand left, Operand right) {
  const ValueId rows = Centered(c, left[0], left[1], 1, DType::kI32);
  return c.b.MatMul(rows, Centered(c, right[0], right[1], 0, DType::kI32));
}

// The conv op takes floats, and an f64 holds any sum that an i32 does.
OnnxResult IntegerConv(OnnxCall& c, Operand x, Operand w) {
  const int rank = c.b.rank(c.In(0));
  const ValueId image = Centered(c, x[0], x[1], rank - 2, DType::kF64);
  const ValueId filter = Centered(c, w[0], w[1], rank - 1, DType::kF64);
  ASSIGN_OR_RETURN(const ValueId sums, Convolve(c, image, filter));
  return c.b.Cast(sums, DType::kI32);
}

OnnxResult MatMulInteger(OnnxCall& c) { return IntegerProduct(c, {0, 2}, {1, 3}); }
OnnxResult ConvInteger(OnnxCall& c) { return IntegerConv(c, {0, 2}, {1, 3}); }

// From the scales of the operands, inputs 1 and 4, to the result's, inputs 6 and 7.
ValueId Requantize(OnnxCall& c, ValueId sums, int left_trailing, int right_trailing) {
  Builder& b = c.b;
  const ValueId both = b.Map(ScalarOp::kMul, {Aligned(c, 1, left_trailing, DType::kF32),
                                              Aligned(c, 4, right_trailing, DType::kF32)});
  const ValueId factor = b.Div(both, Aligned(c, 6, left_trailing, DType::kF32));
  const ValueId real = b.Mul(b.Cast(sums, DType::kF32), factor);
  return Saturate(b, real, Aligned(c, 7, left_trailing, DType::kF32), b.dtype(c.In(7)));
}

OnnxResult QLinearMatMul(OnnxCall& c) {
  return Requantize(c, IntegerProduct(c, {0, 2}, {3, 5}), 1, 0);
}

OnnxResult QLinearConv(OnnxCall& c) {
  ASSIGN_OR_RETURN(const ValueId sums, IntegerConv(c, {0, 2}, {3, 5}));
  const int spatial = c.b.rank(c.In(0)) - 2;
  return Requantize(c, AddChannelBias(c, sums, 8), spatial, spatial);
}

constexpr std::string_view kConv = "auto_pad dilations group kernel_shape pads strides";

constexpr auto kLowerings = std::to_array<OnnxLowering>({
    {"ConvInteger", ConvInteger, 2, 4, kConv},
    {"DequantizeLinear", DequantizeLinear, 2, 3, "axis block_size output_dtype"},
    {"MatMulInteger", MatMulInteger, 2, 4},
    {"QLinearConv", QLinearConv, 8, 9, kConv},
    {"QLinearMatMul", QLinearMatMul, 8, 8},
    // `saturate` concerns only the 8-bit floats.
    {"QuantizeLinear", QuantizeLinear, 2, 3, "axis block_size output_dtype precision saturate"},
});

}  // namespace

absl::Span<const OnnxLowering> QuantizedLowerings() { return kLowerings; }

}  // namespace thimble
