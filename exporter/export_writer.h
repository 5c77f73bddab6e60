// Writes the files of an export as one set.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "exporter/executable_file.h"
#include "exporter/weights_file.h"
#include "ir/io/atomic_file.h"

namespace thimble {

// No file changes before Commit, and destroying the writer leaves nothing but the folders.
class ExportWriter {
 public:
  // Creates the folders and opens the files, so that a place which cannot be written fails before
  // any work is done. An empty folder's files are left out. Files are named after `model`'s stem.
  static absl::StatusOr<ExportWriter> Create(const std::string& executable_dir,
                                             const std::string& weights_dir,
                                             const std::string& model);

  // The files that Commit will create or replace.
  std::vector<std::string> paths() const;

  // Each does nothing if its folder was left out.
  absl::Status AddExecutable(ExecutableFile executable, const Plan& plan,
                             const Architecture& architecture);
  absl::Status AddWeights(const Plan& plan, uint64_t executable_id, WeightPacker pack);

  // Renames only once every file is whole and on its disk.
  absl::Status Commit();

 private:
  struct Output {
    std::string path;
    std::unique_ptr<AtomicFile> file;  // Null if it is left out.
  };

  Output executable_, metadata_, weights_;
};

}  // namespace thimble
