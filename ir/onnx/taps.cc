#include "ir/onnx/taps.h"

#include <utility>

#include "ir/onnx/idioms.h"

namespace thimble {
namespace {

// Over the taps of the axes that `indices` still lacks.
ValueId CombineFurtherTaps(Builder& b, ValueId x, std::vector<ValueId> indices,
                           absl::Span<const std::vector<Tap>> axes, ScalarOp combine) {
  if (axes.empty()) return b.Gather(x, std::move(indices), 0);
  indices.push_back(kNoValue);
  ValueId sum = kNoValue;
  for (const auto& [index, weight, inside] : axes[0]) {
    indices.back() = index;
    ValueId term = CombineFurtherTaps(b, x, indices, axes.subspan(1), combine);
    const auto align = [&](ValueId each) { return AlignAt(b, each, 0, b.rank(term)); };
    if (weight != kNoValue) term = b.Mul(term, align(b.Cast(weight, b.dtype(x))));
    if (inside != kNoValue)
      term = b.Map(ScalarOp::kSelect, {align(inside), term, b.ScalarLike(x, 0)});
    sum = sum == kNoValue ? term : b.Map(combine, {sum, term});
  }
  return sum;
}

}  // namespace

ValueId ClampedIndex(Builder& b, ValueId position, const Dim& size) {
  const ValueId index = b.Cast(position, DType::kI64);
  const ValueId first = b.DimScalar(0);
  return Clamp(b, index, first, b.DimScalar(size - 1));
}

ValueId CubicWeight(Builder& b, ValueId d, double a) {
  const ValueId near = Plus(b, b.Mul(b.Mul(Plus(b, Times(b, d, a + 2), -(a + 3)), d), d), 1);
  const ValueId far = Times(b, Plus(b, b.Mul(Plus(b, b.Mul(Plus(b, d, -5), d), 8), d), -4), a);
  const ValueId outer = b.Map(ScalarOp::kSelect, {b.Map(ScalarOp::kLess, {d, b.ScalarLike(d, 2)}),
                                                  far, b.ScalarLike(d, 0)});
  return b.Select(b.Map(ScalarOp::kLessEqual, {d, b.ScalarLike(d, 1)}), near, outer);
}

ValueId CombineTaps(Builder& b, ValueId x, ValueId batch, absl::Span<const std::vector<Tap>> axes,
                    ScalarOp combine) {
  return CombineFurtherTaps(b, x, {batch}, axes, combine);
}

}  // namespace thimble
