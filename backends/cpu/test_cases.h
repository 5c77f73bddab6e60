// Random cases that the tests of products and of gradients share.
#pragma once

#include <limits>
#include <vector>

#include "backends/testing/kernel_harness.h"

namespace thimble {

inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

// KernelAgrees, with one of several epilogues or none.
testing::AssertionResult AgreesWithEpilogue(Op op, Attributes attributes,
                                            std::vector<Tensor> inputs, Dice& dice);

// The shape of what `op` gives.
Ints ResultShape(Op op, const Attributes& attributes, const std::vector<Tensor>& inputs);

struct WindowCase {
  Attributes attributes;
  Ints input;
  Ints window;
};

// Over one to three spatial axes, with the channels last.
WindowCase RandomWindow(Dice& dice, int64_t channels);

}  // namespace thimble
