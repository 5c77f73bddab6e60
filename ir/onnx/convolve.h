// The attributes that ONNX's convolutions and pools share.
#pragma once

#include "absl/status/statusor.h"
#include "ir/onnx/call.h"
#include "ir/window.h"

namespace thimble {

// A window of `size` with the node's strides, dilations and pads, all in range.
absl::StatusOr<Window> ExplicitWindow(OnnxCall& c, Ints size);

// The same over the spatial axes of `x`, with `auto_pad` applied. `x` has rank 3 or more.
absl::StatusOr<Window> PaddedWindow(OnnxCall& c, ValueId x, Ints size);
// Without one whole window along each axis, the result would be empty.
void RequireWindowFits(Builder& b, ValueId x, const Window& window);

// The spatial sizes of the filter `w` for the input `x`, whose ranks this checks.
absl::StatusOr<Ints> FilterSize(OnnxCall& c, ValueId x, ValueId w);

// The convolution that the node's attributes describe, without a bias.
absl::StatusOr<ValueId> Convolve(OnnxCall& c, ValueId x, ValueId w);

// `y`, which is [N, C, ...], plus the vector in `input` if the node has one.
ValueId AddChannelBias(OnnxCall& c, ValueId y, size_t input);

}  // namespace thimble
