#include "ir/io/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "ir/status.h"

namespace thimble {
namespace {

absl::Status CheckRange(const ByteSource& source, int64_t offset, size_t count) {
  if (offset >= 0 && offset <= source.size() &&
      std::cmp_less_equal(count, source.size() - offset)) {
    return absl::OkStatus();
  }
  return absl::OutOfRangeError(absl::StrCat(source.name(), ": is cut short: expected ", count,
                                            " bytes at offset ", offset, ", but it has only ",
                                            source.size(), " in all"));
}

class File final : public ByteSource {
 public:
  File(std::string path, int descriptor, bool unchanging)
      : path_(std::move(path)), descriptor_(descriptor), unchanging_(unchanging) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() override { close(descriptor_); }

  absl::Status Measure() {
    struct stat info = {};
    if (fstat(descriptor_, &info) != 0) return absl::ErrnoToStatus(errno, path_);
    if (S_ISDIR(info.st_mode)) return Invalid(path_, ": is a folder, but a file was expected");
    if (!S_ISREG(info.st_mode)) return Invalid(path_, ": is not a regular file");
    size_ = info.st_size;
    written_ = info.st_mtim;
    return absl::OkStatus();
  }

  const std::string& name() const override { return path_; }
  int64_t size() const override { return size_; }

  absl::Status Read(int64_t offset, absl::Span<std::byte> destination) const override {
    RETURN_IF_ERROR(CheckRange(*this, offset, destination.size()));
    while (!destination.empty()) {
      const ssize_t count = pread(descriptor_, destination.data(), destination.size(), offset);
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) return absl::ErrnoToStatus(errno, absl::StrCat(path_, ": cannot read"));
      if (count == 0) {
        return absl::DataLossError(absl::StrCat(path_, ": has shrunk since it was opened"));
      }
      destination.remove_prefix(count);
      offset += count;
    }
    return unchanging_ ? CheckUnchanged() : absl::OkStatus();
  }

 private:
  absl::Status CheckUnchanged() const {
    struct stat info = {};
    if (fstat(descriptor_, &info) != 0) return absl::ErrnoToStatus(errno, path_);
    if (info.st_size == size_ && info.st_mtim.tv_sec == written_.tv_sec &&
        info.st_mtim.tv_nsec == written_.tv_nsec) {
      return absl::OkStatus();
    }
    return absl::DataLossError(absl::StrCat(path_, ": has changed since it was opened"));
  }

  std::string path_;
  int descriptor_;
  bool unchanging_;
  int64_t size_ = 0;
  timespec written_ = {};
};

class Memory final : public ByteSource {
 public:
  Memory(std::string name, std::string bytes) : name_(std::move(name)), bytes_(std::move(bytes)) {}

  const std::string& name() const override { return name_; }
  int64_t size() const override { return static_cast<int64_t>(bytes_.size()); }

  absl::Status Read(int64_t offset, absl::Span<std::byte> destination) const override {
    RETURN_IF_ERROR(CheckRange(*this, offset, destination.size()));
    if (!destination.empty()) {
      std::memcpy(destination.data(), bytes_.data() + offset, destination.size());
    }
    return absl::OkStatus();
  }

 private:
  std::string name_;
  std::string bytes_;
};

absl::StatusOr<std::shared_ptr<const ByteSource>> OpenRegularFile(const std::string& path,
                                                                  bool unchanging) {
  if (path.find('\0') != std::string::npos) return Invalid("a path holds a zero byte");
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return absl::ErrnoToStatus(errno, absl::StrCat(path, ": cannot open"));
  auto file = std::make_shared<File>(path, descriptor, unchanging);
  RETURN_IF_ERROR(file->Measure());
  return file;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const ByteSource>> OpenFile(const std::string& path) {
  return OpenRegularFile(path, /*unchanging=*/false);
}

absl::StatusOr<std::shared_ptr<const ByteSource>> OpenUnchangingFile(const std::string& path) {
  return OpenRegularFile(path, /*unchanging=*/true);
}

std::shared_ptr<const ByteSource> MemorySource(std::string name, std::string bytes) {
  return std::make_shared<Memory>(std::move(name), std::move(bytes));
}

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  ASSIGN_OR_RETURN(const auto file, OpenFile(path));
  std::string bytes(file->size(), '\0');
  RETURN_IF_ERROR(file->Read(0, {reinterpret_cast<std::byte*>(bytes.data()), bytes.size()}));
  return bytes;
}

}  // namespace thimble
