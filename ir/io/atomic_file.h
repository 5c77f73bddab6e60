// Output files that appear whole or not at all.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace thimble {

// Until Commit succeeds, whatever was at the path stays as it was, and destroying the object leaves
// no trace. Where the file system has unnamed files, neither does killing the process.
class AtomicFile {
 public:
  // Follows symbolic links, and refuses to replace anything but a regular file.
  static absl::StatusOr<std::unique_ptr<AtomicFile>> Create(const std::string& path);

  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  absl::Status Write(int64_t offset, std::string_view bytes);
  // Does all of Commit that a full disk can fail, for files that must appear together. Only Commit
  // may follow.
  absl::Status Flush();
  // Flushes the file to its disk and gives it its name. Nothing may be called afterwards.
  absl::Status Commit();

 private:
  AtomicFile(std::string path, std::string destination);
  absl::Status Failure() const;
  std::string FreshTemporaryName() const;

  std::string path_;         // As the caller spelled it.
  std::string destination_;  // With links resolved.
  std::string temporary_;    // Empty while the file has no name.
  int descriptor_ = -1;
};

// Removes what killed writers of `path` have left beside it. None may be at work.
void RemoveLeftovers(const std::string& path);

absl::Status WriteFile(const std::string& path, std::string_view bytes);

}  // namespace thimble
