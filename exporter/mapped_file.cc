#include "exporter/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "ir/status.h"

namespace thimble {
namespace {

// One call that fills the page table is far quicker than the first run's faults.
#ifdef MAP_POPULATE
constexpr int kMapFlags = MAP_PRIVATE | MAP_POPULATE;
#else
constexpr int kMapFlags = MAP_PRIVATE;
#endif

}  // namespace

MappedFile::MappedFile(std::string path) : path_(std::move(path)) {}

MappedFile::~MappedFile() {
  if (data_ != nullptr) munmap(data_, size_);
}

absl::StatusOr<std::shared_ptr<const MappedFile>> MappedFile::Open(const std::string& path) {
  if (path.find('\0') != std::string::npos) return Invalid("a path holds a zero byte");
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return absl::ErrnoToStatus(errno, absl::StrCat(path, ": cannot open"));
  const absl::Cleanup close_file = [descriptor] { close(descriptor); };
  struct stat info = {};
  if (fstat(descriptor, &info) != 0) return absl::ErrnoToStatus(errno, path);
  if (!S_ISREG(info.st_mode)) return Invalid(path, ": is not a regular file");

  std::shared_ptr<MappedFile> file(new MappedFile(path));
  if (info.st_size == 0) return file;
  void* data = mmap(nullptr, info.st_size, PROT_READ, kMapFlags, descriptor, 0);
  if (data == MAP_FAILED) return absl::ErrnoToStatus(errno, absl::StrCat(path, ": cannot map"));
  file->data_ = static_cast<std::byte*>(data);
  file->size_ = info.st_size;
  return file;
}

absl::Status MappedFile::Read(int64_t offset, absl::Span<std::byte> destination) const {
  if (offset < 0 || offset > size_ || std::ssize(destination) > size_ - offset) {
    return absl::OutOfRangeError(absl::StrCat(path_, ": is cut short"));
  }
  std::copy_n(data_ + offset, destination.size(), destination.data());
  return absl::OkStatus();
}

}  // namespace thimble
