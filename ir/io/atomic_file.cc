#include "ir/io/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <random>
#include <utility>

#include "ir/status.h"

namespace thimble {
namespace {

namespace fs = std::filesystem;

constexpr mode_t kNewFileMode = 0666;  // Less the umask.

// An unnamed file in `folder`, or -1 where there are none or none could be given a name later.
int OpenUnnamed([[maybe_unused]] const fs::path& folder) {
#ifdef O_TMPFILE
  if (access("/proc/self/fd", X_OK) == 0) {
    return open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kNewFileMode);
  }
#endif
  return -1;
}

// How the temporary names for `destination` start. Its own name may be too long to be part of them.
std::string TemporaryPrefix(const fs::path& destination) {
  return absl::StrCat(".thimble-", absl::Hex(fs::hash_value(destination.filename())), "-");
}

}  // namespace

AtomicFile::AtomicFile(std::string path, std::string destination)
    : path_(std::move(path)), destination_(std::move(destination)) {}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

absl::StatusOr<std::unique_ptr<AtomicFile>> AtomicFile::Create(const std::string& path) {
  if (path.find('\0') != std::string::npos) return Invalid("a path holds a zero byte");
  struct stat existing = {};
  const bool exists = stat(path.c_str(), &existing) == 0;
  if (!fs::path(path).has_filename() || (exists && !S_ISREG(existing.st_mode))) {
    return Invalid(path, ": cannot write: it is not a regular file");
  }
  std::error_code error;
  fs::path destination = fs::absolute(path, error);
  if (!error) destination = fs::weakly_canonical(destination, error);
  if (error) return absl::ErrnoToStatus(error.value(), absl::StrCat(path, ": cannot write"));

  std::unique_ptr<AtomicFile> file(new AtomicFile(path, destination));
  file->descriptor_ = OpenUnnamed(destination.parent_path());
  if (file->descriptor_ < 0) {
    std::string name = file->FreshTemporaryName();
    file->descriptor_ = open(name.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, kNewFileMode);
    if (file->descriptor_ < 0) return file->Failure();
    file->temporary_ = std::move(name);
  }
  // A private file must not become readable by being replaced. Some file systems have no modes.
  if (exists) fchmod(file->descriptor_, existing.st_mode & 0777);
  return file;
}

absl::Status AtomicFile::Write(int64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return Failure();
    bytes.remove_prefix(count);
    offset += count;
  }
  return absl::OkStatus();
}

absl::Status AtomicFile::Flush() {
  if (fsync(descriptor_) != 0) return Failure();
  if (temporary_.empty()) {
    // A link cannot replace a file, so the name comes in two steps.
    const std::string self = absl::StrCat("/proc/self/fd/", descriptor_);
    std::string name = FreshTemporaryName();
    if (linkat(AT_FDCWD, self.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      return Failure();
    }
    temporary_ = std::move(name);
  }
  return absl::OkStatus();
}

absl::Status AtomicFile::Commit() {
  RETURN_IF_ERROR(Flush());
  if (std::rename(temporary_.c_str(), destination_.c_str()) != 0) return Failure();
  temporary_.clear();
  return absl::OkStatus();
}

absl::Status AtomicFile::Failure() const {
  const int error = errno;
  return absl::ErrnoToStatus(error, absl::StrCat(path_, ": cannot write"));
}

std::string AtomicFile::FreshTemporaryName() const {
  std::random_device random;
  return fs::path(destination_)
      .replace_filename(
          absl::StrCat(TemporaryPrefix(destination_), absl::Hex(random()), absl::Hex(random())));
}

void RemoveLeftovers(const std::string& path) {
  std::error_code error;
  const fs::path destination = fs::weakly_canonical(fs::absolute(path, error), error);
  const std::string prefix = TemporaryPrefix(destination);
  for (fs::directory_iterator entry(destination.parent_path(), error);
       !error && entry != fs::directory_iterator(); entry.increment(error)) {
    if (entry->path().filename().string().starts_with(prefix)) unlink(entry->path().c_str());
  }
}

absl::Status WriteFile(const std::string& path, std::string_view bytes) {
  ASSIGN_OR_RETURN(const auto file, AtomicFile::Create(path));
  RETURN_IF_ERROR(file->Write(0, bytes));
  return file->Commit();
}

}  // namespace thimble
