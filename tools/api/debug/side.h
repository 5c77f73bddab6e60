// One side of a diff: the tensors of a dump or of a .npz file, as lists that can be aligned.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "backends/dump/records.h"
#include "thimble/debug.h"

namespace thimble {

struct SavedTensor {
  // Tensors of the two sides belong together if this and `row.repeat` are equal.
  std::string key;
  ComparedTensor row;   // All but the difference.
  int64_t kernel = -1;  // Its kernel's place in the run, if it has one.
  // Null if only statistics were saved.
  std::function<absl::StatusOr<Tensor>()> read;
  std::optional<TensorStatistics> statistics;
};

struct SavedRun {
  int64_t iteration = 1;
  // Each value once, where it was first seen.
  std::vector<SavedTensor> tensors;
};

struct Side {
  // Opens no tensor yet.
  static absl::StatusOr<Side> Open(const std::string& path);

  bool is_dump = false;
  // One for each device and graph of a dump. A .npz file is one run of one.
  struct Part {
    std::string path;
    std::vector<SavedRun> runs;
  };
  std::vector<Part> parts;
};

}  // namespace thimble
