// NumPy's .npy files.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "ir/tensor.h"

namespace thimble {

// Reads an array of bools, integers or floats, of format version 1 to 3, in either byte order and
// in C or Fortran order. Anything else is refused by name; nothing is ever unpickled.
absl::StatusOr<Tensor> ReadNpy(const std::string& path);

// The file appears whole or not at all. NumPy has no bf16, so that is widened to f32, exactly.
absl::Status WriteNpy(const std::string& path, const Tensor& tensor);

}  // namespace thimble
