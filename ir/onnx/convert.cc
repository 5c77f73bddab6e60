#include "ir/onnx/convert.h"

#include <limits>
#include <string>

#include "ir/compact.h"
#include "ir/onnx/idioms.h"

namespace thimble {
namespace {

// Keeps the low bits, where the IR's cast would saturate.
ValueId WrapToCompact(Builder& b, ValueId x, DType type) {
  const CompactFormat format = FormatOf(type);
  const ValueId offset = b.Scalar(DType::kI32, format.mask() - format.largest);
  const ValueId shifted = b.Add(b.Cast(x, DType::kI32), offset);
  const ValueId low = b.Map(ScalarOp::kAnd, {shifted, b.Scalar(DType::kI32, format.mask())});
  return b.Cast(b.Sub(low, offset), type);
}

ValueId ToPowerOfTwo(OnnxCall& c, ValueId x) {
  Builder& b = c.b;
  const auto number = [&](double value) { return b.Scalar(DType::kF32, value); };
  const ValueId magnitude = b.Map(ScalarOp::kAbs, {x});
  ValueId inside = Clamp(b, magnitude, number(0x1p-127), number(0x1p127));
  if (!c.Flag("saturate", true)) {
    inside = b.Select(b.Map(ScalarOp::kEqual, {inside, magnitude}), inside,
                      number(std::numeric_limits<double>::quiet_NaN()));
  }
  const ValueId down = b.Cast(inside, DType::kF8E8M0);
  const std::string mode = c.Word("round_mode", {"up", "down", "nearest"});
  if (mode == "down") return down;
  const ValueId below = b.Cast(down, DType::kF32);
  const ValueId rises = mode == "up"
                            ? b.Map(ScalarOp::kLess, {below, inside})
                            : b.Map(ScalarOp::kLessEqual, {b.Mul(below, number(1.5)), inside});
  return b.Select(rises, b.Cast(b.Add(below, below), DType::kF8E8M0), down);
}

}  // namespace

ValueId OnnxCast(OnnxCall& c, ValueId x, DType type) {
  Builder& b = c.b;
  if (!IsCompact(type) || b.dtype(x) == type) return b.Cast(x, type);
  if (IsCompactInteger(type)) return WrapToCompact(b, x, type);
  x = b.Cast(x, DType::kF32);
  if (type == DType::kF8E8M0) return ToPowerOfTwo(c, x);
  if (c.Flag("saturate", true)) {
    const float largest = DecodeCompact(FormatOf(type), FormatOf(type).largest);
    x = Clamp(b, x, b.ScalarLike(x, -largest), b.ScalarLike(x, largest));
  }
  return b.Cast(x, type);
}

}  // namespace thimble
