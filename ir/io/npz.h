// NumPy's .npz archives of named arrays.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "ir/tensor.h"

namespace thimble {

// Reads what numpy.savez or numpy.savez_compressed wrote, of any size. Each array must be one that
// ReadNpy accepts, and must match its checksum.
absl::StatusOr<TensorMap> ReadNpz(const std::string& path);

// Stores the arrays as WriteNpy does, uncompressed. The file appears whole or not at all, and the
// same tensors give the same bytes. A name may hold up to 65,531 bytes, none of them zero.
absl::Status WriteNpz(const std::string& path, const TensorMap& tensors);

}  // namespace thimble
