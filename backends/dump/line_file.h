// A file that grows by whole lines.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"

namespace thimble {

// Thread-safe.
class LineFile {
 public:
  // One that is there already is an AlreadyExists error. After any other, there is no file.
  static absl::StatusOr<std::unique_ptr<LineFile>> Create(const std::string& path,
                                                          std::string_view header);

  LineFile(const LineFile&) = delete;
  LineFile& operator=(const LineFile&) = delete;
  ~LineFile();

  // Adds all of the lines, or none.
  absl::Status Append(std::string_view lines);
  // Has them reach the disk.
  absl::Status Sync() const;

 private:
  LineFile(std::string path, int descriptor) : path_(std::move(path)), descriptor_(descriptor) {}

  const std::string path_;
  const int descriptor_;
  std::mutex mutex_;
  int64_t size_ = 0;
};

}  // namespace thimble
