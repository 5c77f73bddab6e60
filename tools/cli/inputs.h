// Gathers a model's inputs from files, and makes up the rest.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "thimble/runtime.h"

namespace thimble {

struct InputRequest {
  std::optional<std::string> archive;  // A .npz file.
  std::vector<std::string> files;      // Each `NAME=FILE`, which replaces the archive's entry.
  bool random = false;                 // Whether to make up the inputs that no file gives.
  uint64_t seed = 0;
  DimValues dims;
  DimValues max_dims;
  DimValues default_dims;  // For made-up inputs, where nothing else gives a size.
};

// Adds to `item`, a dataset's first, which also replaces entries of the archive.
// Does not check the tensors against `ports`. Says on stderr if it has to choose a size, or makes
// f32 of f64.
absl::StatusOr<TensorMap> GatherInputs(absl::Span<const ModelPort> ports,
                                       const InputRequest& request, TensorMap item = {});

// Whether two paths name one file or folder, which need not exist yet.
bool IsSameFile(const std::string& a, const std::string& b);

// Refuses an `output` that is, under whatever name, one of the files that the command reads.
absl::Status CheckOutputIsNoSource(const std::string& output,
                                   absl::Span<const std::optional<std::string>> sources);

}  // namespace thimble
