#include "ir/io/spill_file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <utility>

#include "absl/log/check.h"
#include "ir/status.h"

namespace thimble {
namespace {

// Gives -1 and sets errno if it fails.
int OpenUnnamed(const std::string& folder) {
  const int descriptor = open(folder.c_str(), O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
  if (descriptor >= 0 || (errno != EOPNOTSUPP && errno != EISDIR)) return descriptor;
  // On file systems without O_TMPFILE, it has a name for a moment, while it is still empty.
  std::string path = folder + "/.thimble-spill-XXXXXX";
  const int named = mkostemp(path.data(), O_CLOEXEC);
  if (named >= 0) unlink(path.c_str());
  return named;
}

// `move` is pread or pwrite.
template <typename Byte, typename Move>
absl::Status MoveAll(const SpillFile& file, int descriptor, int64_t offset, absl::Span<Byte> bytes,
                     Move move) {
  CHECK(offset >= 0 && std::ssize(bytes) <= file.size() - offset);
  while (!bytes.empty()) {
    const ssize_t count = move(descriptor, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return absl::ErrnoToStatus(count < 0 ? errno : EIO, file.name());
    bytes.remove_prefix(count);
    offset += count;
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::shared_ptr<SpillFile>> SpillFile::Create(const std::string& folder,
                                                             int64_t bytes) {
  ASSIGN_OR_RETURN(const std::string place, folder.empty() ? DefaultSpillFolder() : folder);
  if (place.find('\0') != std::string::npos) return Invalid("a path holds a zero byte");
  const int descriptor = OpenUnnamed(place);
  if (descriptor < 0) {
    return absl::ErrnoToStatus(errno, absl::StrCat(place, ": cannot make a spill file there"));
  }
  std::shared_ptr<SpillFile> file(
      new SpillFile(absl::StrCat("the spill file in ", place), descriptor, bytes));
  int error = EINTR;
  while (bytes > 0 && error == EINTR) error = posix_fallocate(descriptor, 0, bytes);
  if (bytes > 0 && error != 0) {
    return absl::ErrnoToStatus(
        error, absl::StrCat(place, ": has no room for a spill file of ", bytes, " bytes"));
  }
  return file;
}

SpillFile::SpillFile(std::string name, int descriptor, int64_t size)
    : name_(std::move(name)), descriptor_(descriptor), size_(size) {}

SpillFile::~SpillFile() { close(descriptor_); }

absl::Status SpillFile::Read(int64_t offset, absl::Span<std::byte> destination) const {
  return MoveAll(*this, descriptor_, offset, destination, pread);
}

absl::Status SpillFile::Write(int64_t offset, absl::Span<const std::byte> source) const {
  return MoveAll(*this, descriptor_, offset, source, pwrite);
}

bool IsInMemory(const std::string& folder) {
  struct statfs info = {};
  return statfs(folder.c_str(), &info) == 0 &&
         (info.f_type == TMPFS_MAGIC || info.f_type == RAMFS_MAGIC);
}

absl::StatusOr<std::string> DefaultSpillFolder() {
  for (const char* folder : std::initializer_list<const char*>{std::getenv("TMPDIR"), "/var/tmp",
                                                               "/tmp", std::getenv("HOME"), "."}) {
    if (folder == nullptr || IsInMemory(folder)) continue;
    if (const int descriptor = OpenUnnamed(folder); descriptor >= 0) {
      close(descriptor);
      return folder;
    }
  }
  return absl::FailedPreconditionError(
      "none of $TMPDIR, /var/tmp, /tmp, $HOME and the current folder is a writable folder on a "
      "disk; name a spill folder");
}

}  // namespace thimble
