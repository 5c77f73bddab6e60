// The state of a backward pass, as a gradient rule sees it.
#pragma once

#include <cstdint>
#include <vector>

#include "ir/builder.h"
#include "ir/graph.h"

namespace thimble {

// A builder that collects the terms of each forward value's gradient.
class Backward : public Builder {
 public:
  // `wanted` says for each value of `graph` whether its gradient is of use.
  Backward(Graph& graph, std::vector<bool> wanted);

  bool Wants(ValueId x) const { return wanted_[Index(x)]; }

  // Adds a term to the gradient of `x`, summed over the axes along which `x` broadcasts to it.
  void Give(ValueId x, ValueId term);
  // Adds a term that is zero but for the positions of `axis` from `start` on.
  void GivePart(ValueId x, int64_t axis, int64_t start, ValueId part);
  // The sum of the terms given so far, which are forgotten, or kNoValue if there are none.
  ValueId Take(ValueId x);

  ValueId Zeros(const TensorType& type) { return Broadcast(Scalar(type.dtype, 0), type.shape); }
  // `x` where the bool `condition` holds, else 0.
  ValueId Where(ValueId condition, ValueId x) { return Select(condition, x, ScalarLike(x, 0)); }
  ValueId Equal(ValueId a, ValueId b) { return Map(ScalarOp::kEqual, {a, b}); }
  ValueId IsZero(ValueId x) { return Equal(x, ScalarLike(x, 0)); }
  ValueId Times(ValueId x, double factor) { return Mul(x, ScalarLike(x, factor)); }

 private:
  struct Part {
    int64_t axis;
    int64_t start;
    ValueId value;
  };
  struct Terms {
    ValueId sum = kNoValue;
    std::vector<Part> parts;
  };

  // Removes from the sorted `parts` some that lie side by side, and returns them joined.
  ValueId JoinParts(const TensorType& whole, std::vector<Part>& parts);

  std::vector<bool> wanted_;
  std::vector<Terms> terms_;
};

// A reshape whose two counts are equal by construction, so it records no requirement.
ValueId Reshaped(Builder& b, ValueId x, const Shape& shape);

// The type that sums and updates of the float `dtype` are computed in.
constexpr DType WideType(DType dtype) { return dtype == DType::kF64 ? dtype : DType::kF32; }

}  // namespace thimble
