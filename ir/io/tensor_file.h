// Reads a file that holds one tensor.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "ir/tensor.h"

namespace thimble {

// A .npy file or, if the name ends in `.pb`, an ONNX tensor that holds its own elements.
absl::StatusOr<Tensor> ReadTensorFile(const std::string& path);

}  // namespace thimble
