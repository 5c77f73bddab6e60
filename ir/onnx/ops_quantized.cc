// Linear quantisation, and the products of quantised tensors, whose sums are exact.
#include <algorithm>
#include <array>
#include <utility>

#include "ir/compact.h"
#include "ir/onnx/convert.h"
#include "ir/onnx/convolve.h"
#include "ir/onnx/idioms.h"
#include "ir/onnx/lowerings.h"
#include "ir/rounding.h"
#include "ir/rules/blocks.h"
#include "ir/status.h"

namespace thimble {
namespace {

bool IsSingle(Builder& b, ValueId x) { return ElementCount(b.shape(x)) == 1; }

// Input 0 with its scale and zero point, which broadcast against it. They come one in all, one for
// each position along the node's axis, or one for each block along it, which is then split in two.
struct Linear {
  ValueId Restore(Builder& b, ValueId y) const {
    return block > 0 ? JoinBlocks(b, y, axis, size) : y;
  }

  ValueId x = kNoValue, scale = kNoValue, zero_point = kNoValue;
  int64_t axis = 0, block = 0;
  Dim size;
};

absl::StatusOr<Linear> ReadLinear(OnnxCall& c) {
  Builder& b = c.b;
  Linear linear = {c.In(0), c.In(1), c.Has(2) ? c.In(2) : kNoValue};
  Shape shape = b.shape(linear.x);
  const int rank = b.rank(linear.x);
  if (!IsSingle(b, linear.scale) || (c.Has(2) && !IsSingle(b, linear.zero_point))) {
    ASSIGN_OR_RETURN(linear.axis, c.Axis(rank, 1));
    linear.size = shape[linear.axis];
    linear.block = std::min(c.Int("block_size", 0), kMaxSymbolValue);
  }
  if (linear.block > 0) {
    linear.x = SplitIntoBlocks(b, linear.x, linear.axis, linear.block);
    shape[linear.axis] = CeilDiv(linear.size, linear.block);
  }
  for (ValueId* parameter : {&linear.scale, &linear.zero_point}) {
    if (*parameter == kNoValue) continue;
    if (IsSingle(b, *parameter)) {
      *parameter = b.Reshape(*parameter, {});
    } else if (linear.block > 0) {
      *parameter = ForEachBlock(b, b.Conform(*parameter, shape), linear.axis);
    } else {
      *parameter = AlignAt(b, b.Conform(*parameter, {linear.size}), linear.axis, rank);
    }
  }
  return linear;
}

// Rounds `real`, adds the zero point if there is one, and saturates.
ValueId Saturate(Builder& b, ValueId real, ValueId zero_point, DType type) {
  if (!IsInteger(type) && !IsCompactInteger(type)) {
    return b.Fail(Unsupported("quantising to ", type, " is not supported"));
  }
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
  ASSIGN_OR_RETURN(const Linear linear, ReadLinear(c));
  ValueId real = b.Div(b.Cast(linear.x, precision), b.Cast(linear.scale, precision));
  if (!IsCompact(type) || IsCompactInteger(type)) {
    return linear.Restore(b, Saturate(b, real, linear.zero_point, type));
  }
  // Subtracting the negated zero point keeps the sign of a zero.
  if (c.Has(2)) {
    real = b.Sub(b.Cast(real, DType::kF32),
                 b.Sub(b.Scalar(DType::kF32, 0), b.Cast(linear.zero_point, DType::kF32)));
  }
  return linear.Restore(b, OnnxCast(c, real, type));
}

OnnxResult DequantizeLinear(OnnxCall& c) {
  Builder& b = c.b;
  const DType scale_type = b.dtype(c.In(1));
  ASSIGN_OR_RETURN(const DType type,
                   c.Type("output_dtype", IsCompact(scale_type) ? DType::kF32 : scale_type));
  ASSIGN_OR_RETURN(const Linear linear, ReadLinear(c));
  ValueId x = b.Cast(linear.x, DType::kF32);
  if (c.Has(2)) x = b.Sub(x, b.Cast(linear.zero_point, DType::kF32));
  return b.Cast(linear.Restore(b, b.Mul(x, b.Cast(linear.scale, DType::kF32))), type);
}

OnnxResult DynamicQuantizeLinear(OnnxCall& c) {
  Builder& b = c.b;
  const ValueId x = c.In(0);
  if (b.dtype(x) != DType::kF32) return Invalid("expected f32, but got ", b.type(x));
  const ValueId zero = b.ScalarLike(x, 0);
  const auto extreme = [&](std::string_view kind, ScalarOp op) {
    return b.Map(op, {b.Reshape(b.Reduce(kind, x, AxisRange(0, b.rank(x))), {}), zero});
  };
  const ValueId low = extreme("min", ScalarOp::kMin);
  const ValueId range = b.Sub(extreme("max", ScalarOp::kMax), low);
  // For an input of zeros, the standard's formula divides 0 by 0. ONNX Runtime takes a scale of 1.
  const ValueId scale = b.Select(b.Map(ScalarOp::kEqual, {range, zero}), b.ScalarLike(x, 1),
                                 b.Div(range, b.ScalarLike(x, 255)));
  const ValueId zero_point = Saturate(b, b.Sub(zero, b.Div(low, scale)), kNoValue, DType::kU8);
  c.Set(1, scale);
  c.Set(2, zero_point);
  return Saturate(b, b.Div(x, scale), zero_point, DType::kU8);
}

// The first `count` codes of each row of `bytes`, which holds `rows` of them, lowest bits first.
ValueId UnpackCodes(Builder& b, ValueId bytes, int64_t bits, int64_t rows, int64_t row_bytes,
                    int64_t count) {
  const int64_t per_byte = 8 / bits;
  ValueId codes = b.Reshape(bytes, {rows, row_bytes, 1});
  if (bits < 8) {
    const ValueId shifts = b.Cast(b.Mul(b.Iota(per_byte), b.DimScalar(bits)), DType::kU8);
    const ValueId mask = b.Scalar(DType::kU8, (1 << bits) - 1);
    codes = b.Cast(b.Map(ScalarOp::kAnd, {b.Map(ScalarOp::kShiftRight, {codes, shifts}), mask}),
                   bits == 4 ? DType::kU4 : DType::kU2);
  }
  return b.SliceAxis(b.Reshape(codes, {rows, row_bytes * per_byte}), 1, 0, count);
}

OnnxResult MatMulNBits(OnnxCall& c) {
  Builder& b = c.b;
  const int64_t depth = c.Int("K");
  const int64_t columns = c.Int("N");
  const int64_t bits = c.Int("bits", 4);
  const int64_t block = c.Int("block_size");
  RETURN_IF_ERROR(b.status());
  if (bits != 2 && bits != 4 && bits != 8) {
    return Unsupported("codes of ", bits, " bits are not supported, only of 2, 4 and 8");
  }
  if (c.Has(4)) return Unsupported("the input g_idx is not supported");
  if (std::min({depth, columns, block}) < 1 ||
      std::max({depth, columns, block}) > kMaxSymbolValue || block * bits % 8 != 0) {
    return Invalid("K, N and block_size must be from 1 to ", kMaxSymbolValue,
                   ", and a block must fill whole bytes");
  }
  if (b.dtype(c.In(0)) != DType::kF32 || b.dtype(c.In(1)) != DType::kU8) {
    return Invalid("expected floats and bytes, but got ", b.type(c.In(0)), " and ",
                   b.type(c.In(1)));
  }
  const int64_t blocks = DivideUp(depth, block);
  const ValueId codes =
      UnpackCodes(b, c.In(1), bits, columns, blocks * block * bits / 8, blocks * block);
  ValueId zeros = b.Scalar(DType::kF32, 1 << (bits - 1));
  if (c.Has(3)) {
    zeros =
        b.dtype(c.In(3)) == DType::kU8
            ? UnpackCodes(b, c.In(3), bits, columns, DivideUp(blocks * bits, int64_t{8}), blocks)
            : c.In(3);
    zeros = b.Cast(b.Reshape(zeros, {columns, blocks, 1}), DType::kF32);
  }
  const ValueId scales = b.Cast(b.Reshape(c.In(2), {columns, blocks, 1}), DType::kF32);
  const ValueId centred =
      b.Sub(b.Cast(b.Reshape(codes, {columns, blocks, block}), DType::kF32), zeros);
  const ValueId weights = b.Transpose(JoinBlocks(b, b.Mul(centred, scales), 1, depth), {1, 0});
  const ValueId product = b.MatMul(c.In(0), weights);
  return c.Has(5) ? b.Add(product, b.Conform(c.In(5), {columns})) : product;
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

// The conv op takes floats, so this is the product of the windows with the filters.
OnnxResult ConvAsProduct(OnnxCall& c, ValueId image, ValueId filter) {
  Builder& b = c.b;
  ASSIGN_OR_RETURN(Ints size, FilterSize(c, image, filter));
  ASSIGN_OR_RETURN(const Window window, PaddedWindow(c, image, std::move(size)));
  RequireWindowFits(b, image, window);
  const int rank = b.rank(image);
  const Shape filters = b.shape(filter);
  b.RequireEqual(b.shape(image)[1], filters[1]);
  Ints channels_last = AxisRange(1, rank + 1);
  channels_last.front() = 0;
  channels_last.back() = 1;
  const ValueId padded =
      b.Pad(b.Transpose(image, channels_last), b.ScalarLike(image, 0),
            JoinShapes({{0}, window.low, {0}}), JoinShapes({{0}, window.high, {0}}));
  const ValueId windows = b.Unfold(padded, 1, window);
  RETURN_IF_ERROR(b.status());
  const Dim depth = ElementCount(SubShape(filters, 1));
  const ValueId rows =
      b.Reshape(windows, JoinShapes({SubShape(b.shape(windows), 0, rank - 1), {depth}}));
  const ValueId matrix = b.Reshape(b.Transpose(filter, channels_last), {filters[0], depth});
  return b.Transpose(b.MatMul(rows, b.Transpose(matrix, {1, 0})),
                     InversePermutation(channels_last));
}

OnnxResult IntegerConv(OnnxCall& c, Operand x, Operand w) {
  Builder& b = c.b;
  const int rank = b.rank(c.In(0));
  DType type = DType::kI32;
  if (c.Int("group", 1) != 1) {
    // An f64 holds any sum that an i32 does, and an f32 any of this many products of bytes.
    constexpr int64_t kExactInF32 = (1 << 24) / (255 * 255);
    const bool is_short =
        b.rank(c.In(w[0])) > 2 && b.shape(c.In(w[0]))[1] == 1 &&
        ProvablyAtMost(ElementCount(SubShape(b.shape(c.In(w[0])), 1)), kExactInF32);
    type = is_short ? DType::kF32 : DType::kF64;
  }
  const ValueId image = Centered(c, x[0], x[1], rank - 2, type);
  const ValueId filter = Centered(c, w[0], w[1], rank - 1, type);
  if (type == DType::kI32) return ConvAsProduct(c, image, filter);
  ASSIGN_OR_RETURN(const ValueId sums, Convolve(c, image, filter));
  return b.Cast(sums, DType::kI32);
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

constexpr auto kQuantizedOps = std::to_array<OnnxLowering>({
    {"ConvInteger", ConvInteger, 2, 4, kConv},
    {"DequantizeLinear", DequantizeLinear, 2, 3, "axis block_size output_dtype"},
    {"DynamicQuantizeLinear", DynamicQuantizeLinear},
    {"MatMulInteger", MatMulInteger, 2, 4},
    {"QLinearConv", QLinearConv, 8, 9, kConv},
    {"QLinearMatMul", QLinearMatMul, 8, 8},
    {"QuantizeLinear", QuantizeLinear, 2, 3, "axis block_size output_dtype precision saturate"},
    // Every accuracy level allows f32.
    {"com.microsoft.MatMulNBits", MatMulNBits, 3, 6, "K N accuracy_level bits block_size",
     OnnxLowering::kWide},
});

}  // namespace

absl::Span<const OnnxLowering> QuantizedLowerings() { return kQuantizedOps; }

}  // namespace thimble
