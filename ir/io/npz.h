// NumPy's .npz archives of named arrays.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "ir/io/examples.h"
#include "ir/tensor.h"

namespace thimble {

// Reads what numpy.savez or numpy.savez_compressed wrote, of any size. Each array must be one that
// ReadNpy accepts, and must match its checksum.
absl::StatusOr<TensorMap> ReadNpz(const std::string& path);

// For each array, a function that gives the next of its first `count` slices along the first axis,
// and then nothing. Only an array in Fortran order is ever held whole. An array's checksum is
// checked with the last of its slices. One thread may use the functions at a time.
using NpzSlices = std::function<absl::StatusOr<std::optional<Tensor>>()>;
absl::StatusOr<std::map<std::string, NpzSlices>> StreamNpz(const std::string& path, int64_t count);

// The arrays, to be read in any order without being held in memory. When one is first read, it is
// unpacked into an unnamed file under TMPDIR if it is compressed or in Fortran order, and its
// checksum is checked, unless it is uncompressed and larger than 1 GiB.
absl::StatusOr<Examples> OpenNpzExamples(const std::string& path);

// Stores the arrays as WriteNpy does, uncompressed. The file appears whole or not at all, and the
// same tensors give the same bytes. A name may hold up to 65,531 bytes, none of them zero.
absl::Status WriteNpz(const std::string& path, const TensorMap& tensors);

}  // namespace thimble
