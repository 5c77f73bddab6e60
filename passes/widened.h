// Recognises constants that are computed from narrower ones.
#pragma once

#include <optional>

#include "passes/editor.h"

namespace thimble {

// A constant as (codes - zeros) * scales, all of its own shape. `zeros` has the type of `codes`,
// and `scales` is f32. Either of the two may be kNoValue.
struct Widened {
  ValueId codes = kNoValue;
  ValueId zeros = kNoValue;
  ValueId scales = kNoValue;
};

// Where dequantised integers are rounded to a 16-bit float, the match leaves that out.
std::optional<Widened> MatchWidened(Editor& editor, ValueId x);

// For each axis of the constant `x`, a length such that x is known to be uniform along each stretch
// of it from 0 on. A length that is no less than the axis means all of it.
Ints UniformLengths(const Editor& editor, ValueId x);

}  // namespace thimble
