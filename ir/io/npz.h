// NumPy's .npz archives of named arrays.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/io/examples.h"
#include "ir/tensor.h"

namespace thimble {

// Reads what numpy.savez or numpy.savez_compressed wrote, of any size. Each array must be one that
// ReadNpy accepts, and must match its checksum.
absl::StatusOr<TensorMap> ReadNpz(const std::string& path);

// The same archive, read one array at a time, from any number of threads.
class NpzFile {
 public:
  // Reads only the list of arrays. The file stays open while the object or a copy lives.
  static absl::StatusOr<NpzFile> Open(const std::string& path);

  // In the order in which the archive holds them.
  const std::vector<std::string>& names() const { return names_; }
  // A name that the archive lacks is a NotFound error.
  absl::StatusOr<Tensor> Read(std::string_view name) const;

 private:
  std::string path_;
  std::vector<std::string> names_;
  std::map<std::string, std::function<absl::StatusOr<Tensor>()>, std::less<>> readers_;
};

// For each array, a function that gives the next of its first `count` slices along the first axis,
// and then nothing. Only an array in Fortran order is ever held whole. An array's checksum is
// checked with the last of its slices. One thread may use the functions at a time.
using NpzSlices = std::function<absl::StatusOr<std::optional<Tensor>>()>;
absl::StatusOr<std::map<std::string, NpzSlices>> StreamNpz(const std::string& path, int64_t count);

// The arrays, to be read in any order without being held in memory. When one is first read, it is
// unpacked into a SpillFile in `spill_folder` if it is compressed or in Fortran order, and its
// checksum is checked, unless it is uncompressed and larger than 1 GiB.
absl::StatusOr<Examples> OpenNpzExamples(const std::string& path,
                                         const std::string& spill_folder = "");

// Stores the arrays as WriteNpy does, uncompressed. The file appears whole or not at all, and the
// same tensors give the same bytes. A name may hold up to 65,531 bytes, none of them zero.
absl::Status WriteNpz(const std::string& path, const TensorMap& tensors);

}  // namespace thimble
