// Small compositions of ops that several lowerings share. Axes must be in range for the shapes that
// are passed; values may be kNoValue after the builder has failed.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "ir/builder.h"

namespace thimble {

// The sizes of the axes from `begin` up to `end`, or on to the last.
Shape SubShape(const Shape& shape, size_t begin, size_t end = kMaxRank);
Shape JoinShapes(absl::Span<const Shape> parts);
// The transpose that takes axis 0 to `axis`, and keeps the order of the others.
Ints FromFront(int rank, int64_t axis);
// {begin, ..., end - 1}.
Ints AxisRange(int64_t begin, int64_t end);

// A scalar of the type of `x`. Unlike Builder::ScalarLike, it saturates for an integer type.
ValueId NumberLike(Builder& b, ValueId x, double value);
ValueId Plus(Builder& b, ValueId x, double term);
ValueId Times(Builder& b, ValueId x, double factor);
ValueId VectorOf(Builder& b, const std::vector<double>& values, DType type);
ValueId SizeAs(Builder& b, const Dim& size, DType type);
// `x`, with sizes of 1 after its own, so that its first axis meets `axis` of a tensor of `rank`.
ValueId AlignAt(Builder& b, ValueId x, int64_t axis, int rank);
// 0, 1, ..., size - 1, aligned likewise.
ValueId IotaAt(Builder& b, const Dim& size, int64_t axis, int rank);

ValueId Clamp(Builder& b, ValueId x, ValueId low, ValueId high);
// The point (x, y), turned about the origin.
std::pair<ValueId, ValueId> Rotate(Builder& b, ValueId x, ValueId y, ValueId cos, ValueId sin);
// Has the sign of the divisor.
ValueId FloorMod(Builder& b, ValueId x, ValueId divisor);
ValueId Flip(Builder& b, ValueId x, int64_t axis);
// Like Builder::Pad, but an amount that is provably not positive removes elements.
ValueId PadOrCrop(Builder& b, ValueId x, ValueId fill, Shape low, Shape high);
// One index for each axis of `data`: `indices` for `axis`, and their own position for the others.
std::vector<ValueId> ElementIndices(Builder& b, ValueId data, ValueId indices, int64_t axis);

}  // namespace thimble
