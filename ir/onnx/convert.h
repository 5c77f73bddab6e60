// Conversions between element types, with the meaning that ONNX gives them.
#pragma once

#include "ir/onnx/call.h"

namespace thimble {

// `x` as `type`, by the node's `saturate` and `round_mode` if that is a compact float.
ValueId OnnxCast(OnnxCall& c, ValueId x, DType type);

}  // namespace thimble
