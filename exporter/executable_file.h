// The executable: a plan, and what it takes to pack other weights for it. It holds no weight.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "exporter/architecture.h"
#include "ir/io/atomic_file.h"
#include "ir/plan.h"

namespace thimble {

// The parts as the file holds them. Each has its own decoder, since running needs only the plan.
struct ExecutableFile {
  std::string plan;
  std::string recipes;
  std::string architecture;
  uint64_t metadata_checksum = 0;

  // What the metadata and the weights know this executable by.
  uint64_t id() const;
};

// Leaves `metadata_checksum` to the caller.
absl::StatusOr<ExecutableFile> EncodeExecutable(const Plan& plan, const Architecture& architecture);
absl::Status WriteExecutable(AtomicFile& file, const ExecutableFile& executable);

// Reads the .bin file at `path`. If there is a .json file beside it, that must be its own.
absl::StatusOr<ExecutableFile> ReadExecutable(const std::string& path);

// Gives `plan`, which was decoded from `executable`, recipes that read the weights of `imported`.
absl::Status BindRecipes(const ExecutableFile& executable, const Graph& imported, Plan& plan);

}  // namespace thimble
