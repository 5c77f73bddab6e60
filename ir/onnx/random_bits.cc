#include "ir/onnx/random_bits.h"

#include "ir/onnx/idioms.h"
#include "ir/random.h"

namespace thimble {
namespace {

// With rows at least this long, hashing each row's number costs little beside the elements.
constexpr int64_t kMinColumns = 64;

ValueId U64(Builder& b, uint64_t value) { return b.Literal(Tensor::Of<uint64_t>({}, {value})); }

ValueId XorShift(Builder& b, ValueId x, ValueId count) {
  return b.Map(ScalarOp::kXor, {x, b.Map(ScalarOp::kShiftRight, {x, count})});
}

// The finaliser of SplitMix64.
ValueId Mix64(Builder& b, ValueId x) {
  x = b.Mul(XorShift(b, x, U64(b, 30)), U64(b, 0xbf58476d1ce4e5b9));
  x = b.Mul(XorShift(b, x, U64(b, 27)), U64(b, 0x94d049bb133111eb));
  return XorShift(b, x, U64(b, 31));
}

// A permutation of the u32. Each constant takes one of a fused program's inputs, so it has just
// two.
ValueId Mix32(Builder& b, ValueId x) {
  const ValueId half = b.Scalar(DType::kU32, 16);
  const ValueId factor = b.Scalar(DType::kU32, 0x45d9f3b);
  x = b.Mul(XorShift(b, x, half), factor);
  x = b.Mul(XorShift(b, x, half), factor);
  return XorShift(b, x, half);
}

// A different number for each position of `shape`, chosen by the u64 `stream`.
ValueId HashPositions(Builder& b, ValueId stream, const Shape& shape) {
  const ValueId low = b.Cast(stream, DType::kU32);
  const ValueId high = b.Cast(b.Map(ScalarOp::kShiftRight, {stream, U64(b, 32)}), DType::kU32);
  const ValueId positions = b.Cast(b.Iota(ElementCount(shape)), DType::kU32);
  const ValueId once = Mix32(b, b.Map(ScalarOp::kXor, {positions, low}));
  return b.Reshape(Mix32(b, b.Add(once, high)), shape);
}

}  // namespace

ValueId RandomStream(Builder& b, ValueId key, uint64_t use, uint64_t seed) {
  ValueId stream = U64(b, Random(Random(seed).Bits() ^ use).Bits());
  for (int64_t i = 0; i < 2; ++i) {
    const ValueId word = b.Cast(b.Reshape(b.SliceAxis(key, 0, i, 1), {}), DType::kU64);
    stream = Mix64(b, b.Add(stream, word));
  }
  return stream;
}

ValueId RandomBits(Builder& b, ValueId stream, const Shape& shape) {
  size_t split = shape.size();
  while (split > 1 && !ProvablyAtMost(kMinColumns, ElementCount(SubShape(shape, split)))) --split;
  const ValueId rows = HashPositions(b, stream, SubShape(shape, 0, split));
  const ValueId columns = HashPositions(b, Mix64(b, stream), SubShape(shape, split));
  return Mix32(b, b.Add(AlignAt(b, rows, 0, static_cast<int>(shape.size())), columns));
}

}  // namespace thimble
