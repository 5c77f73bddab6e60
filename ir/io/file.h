// Files and blocks of memory as sources of bytes. Every error names the path.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "ir/constant.h"

namespace thimble {

// Opens a regular file, which stays open while the source lives. Reads go through pread, so they
// make none of the file resident, and a file that shrinks meanwhile gives an error, not a signal.
absl::StatusOr<std::shared_ptr<const ByteSource>> OpenFile(const std::string& path);
// The same for a file that is read long after: a read fails once the file has been written to.
absl::StatusOr<std::shared_ptr<const ByteSource>> OpenUnchangingFile(const std::string& path);

// `name` stands for the bytes in messages.
std::shared_ptr<const ByteSource> MemorySource(std::string name, std::string bytes);

// All of a regular file.
absl::StatusOr<std::string> ReadFile(const std::string& path);

}  // namespace thimble
