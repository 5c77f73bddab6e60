#include "backends/dump/line_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "ir/status.h"

namespace thimble {
namespace {

absl::Status WriteFailure(const std::string& path) {
  const int error = errno;
  return absl::ErrnoToStatus(error, absl::StrCat(path, ": cannot write"));
}

}  // namespace

absl::StatusOr<std::unique_ptr<LineFile>> LineFile::Create(const std::string& path,
                                                           std::string_view header) {
  const int descriptor = open(path.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
  if (descriptor < 0) return WriteFailure(path);
  std::unique_ptr<LineFile> file(new LineFile(path, descriptor));
  absl::Status status = file->Append(header);
  if (status.ok()) return file;
  unlink(path.c_str());
  return status;
}

LineFile::~LineFile() { close(descriptor_); }

absl::Status LineFile::Append(std::string_view lines) {
  const std::scoped_lock lock(mutex_);
  int64_t end = size_;
  while (!lines.empty()) {
    const ssize_t count = pwrite(descriptor_, lines.data(), lines.size(), end);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) {
      absl::Status status = WriteFailure(path_);
      if (ftruncate(descriptor_, size_) == 0) return status;
      return {status.code(), absl::StrCat(status.message(), "; its last line is cut short")};
    }
    lines.remove_prefix(count);
    end += count;
  }
  size_ = end;
  return absl::OkStatus();
}

absl::Status LineFile::Sync() const {
  return fsync(descriptor_) == 0 ? absl::OkStatus() : WriteFailure(path_);
}

}  // namespace thimble
