// One element of any type, and the scalar ops on it.
#pragma once

#include <bit>
#include <cstdint>

#include "absl/types/span.h"
#include "ir/scalar_op.h"
#include "ir/tensor.h"

namespace thimble::eval {

// A float as a double, or an integer or bool extended to 64 bits. The holder knows which.
struct Scalar {
  uint64_t bits = 0;

  static Scalar OfReal(double value) { return {std::bit_cast<uint64_t>(value)}; }
  static Scalar OfInteger(int64_t value) { return {static_cast<uint64_t>(value)}; }
  double real() const { return std::bit_cast<double>(bits); }
  int64_t integer() const { return static_cast<int64_t>(bits); }
};

// The type that sums and products of `type` accumulate in.
constexpr DType AccumulatorType(DType type) { return IsFloat(type) ? DType::kF64 : type; }

// Copy between `values` and the elements at offset, offset + stride... Storing rounds floats.
void Load(const Tensor& tensor, int64_t offset, int64_t stride, absl::Span<Scalar> values);
void Store(absl::Span<const Scalar> values, Tensor& tensor, int64_t offset);
Scalar Load(const Tensor& tensor, int64_t offset);
void Store(Scalar value, Tensor& tensor, int64_t offset);

Scalar Cast(Scalar x, DType from, DType to);

// Any op but kCast and kSelect on operands of `type`, rounded to its result type. A unary op
// ignores `b`.
Scalar Apply(ScalarOp op, DType type, Scalar a, Scalar b);

}  // namespace thimble::eval
