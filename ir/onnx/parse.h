// From bytes, and from the standard's schemas, to the structs of model.h.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/constant.h"
#include "ir/onnx/model.h"

namespace thimble {

// An error says what the file is instead, where its first bytes tell.
absl::StatusOr<OnnxModel> ParseOnnxModel(const ByteSource& source);

// The function that defines `node` in the standard, for inputs of these types. The node's
// attributes must not be references. The first call is slow: libonnx then registers every schema.
absl::StatusOr<OnnxFunction> StandardFunction(const OnnxNode& node, int64_t opset,
                                              absl::Span<const std::optional<TensorType>> inputs);

}  // namespace thimble
