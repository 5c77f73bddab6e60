// The folder that keeps what the harness has measured, and which several harnesses may share.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace thimble {

// One component of a path, which starts with no dot: `name` itself if that is plain, and otherwise
// a plain spelling of it with its hash.
std::string SafeFileName(std::string_view name);

absl::Status MakeFolders(const std::string& path);

// Writes a line to stderr.
void BenchNote(std::string_view message);

// Excludes other processes until it is destroyed or its process ends.
class FileLock {
 public:
  // Creates the file if need be, and waits its turn.
  static absl::StatusOr<std::unique_ptr<FileLock>> Acquire(const std::string& path);

  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

  // Adds a line to the locked file. If a killed writer left half a line, that stays apart.
  absl::Status AppendLine(std::string line);

 private:
  FileLock(std::string path, int descriptor) : path_(std::move(path)), descriptor_(descriptor) {}

  std::string path_;
  int descriptor_;
};

class BenchWorkspace {
 public:
  // Creates the folder, and clears away the scratch folders of harnesses that were killed.
  static absl::StatusOr<std::unique_ptr<BenchWorkspace>> Open(const std::string& path);

  BenchWorkspace(const BenchWorkspace&) = delete;
  BenchWorkspace& operator=(const BenchWorkspace&) = delete;
  ~BenchWorkspace();

  // An absolute path, for a relative one that holds no name of the user's.
  std::string operator/(std::string_view relative) const;
  // A folder that is this object's alone, and goes with it.
  const std::string& scratch() const { return scratch_; }
  // The path of `logs/<framework>/<name>.log`, whose folder then exists.
  absl::StatusOr<std::string> Log(std::string_view framework, std::string_view name) const;

 private:
  BenchWorkspace() = default;

  std::string root_;
  std::string scratch_;
  std::unique_ptr<FileLock> in_use_;
};

}  // namespace thimble
