// Reads what an ONNX file says of itself.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "ir/constant.h"
#include "ir/description.h"
#include "ir/signature.h"

namespace thimble {

absl::StatusOr<ModelDescription> DescribeOnnx(const ByteSource& source);

// As a file would declare it.
PortDescription DescribePort(const TensorInfo& port);

}  // namespace thimble
