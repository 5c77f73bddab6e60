#include "tools/bench/workspace.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "ir/status.h"
#include "tools/bench/digest.h"

namespace thimble {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxNameBytes = 100;
constexpr std::string_view kScratchPrefix = ".scratch-";

void RemoveAbandonedScratch(const fs::path& root) {
  std::error_code error;
  for (fs::directory_iterator it(root, error), end; !error && it != end; it.increment(error)) {
    if (!it->path().filename().string().starts_with(kScratchPrefix)) continue;
    const int descriptor = open((it->path() / "in_use").c_str(), O_RDWR | O_CLOEXEC);
    if (descriptor < 0) continue;
    std::error_code ignored;
    if (flock(descriptor, LOCK_EX | LOCK_NB) == 0) fs::remove_all(it->path(), ignored);
    close(descriptor);
  }
}

}  // namespace

std::string SafeFileName(std::string_view name) {
  std::string plain(name.substr(0, kMaxNameBytes));
  std::ranges::replace_if(
      plain, [](char c) { return !absl::ascii_isalnum(c) && c != '-' && c != '.'; }, '_');
  if (plain.empty() || plain[0] == '.' || plain[0] == '-') plain.insert(0, "_");
  return plain == name ? plain : absl::StrCat(plain, "-", DigestOfParts({std::string(name)}));
}

absl::Status MakeFolders(const std::string& path) {
  std::error_code error;
  fs::create_directories(path, error);
  return absl::ErrnoToStatus(error.value(), absl::StrCat("cannot make the folder ", path));
}

void BenchNote(std::string_view message) { absl::FPrintF(stderr, "thimble: %s\n", message); }

absl::StatusOr<std::unique_ptr<FileLock>> FileLock::Acquire(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (descriptor < 0) return absl::ErrnoToStatus(errno, path);
  std::unique_ptr<FileLock> lock(new FileLock(path, descriptor));
  while (flock(descriptor, LOCK_EX) != 0) {
    if (errno != EINTR) return absl::ErrnoToStatus(errno, absl::StrCat("cannot lock ", path));
  }
  return lock;
}

FileLock::~FileLock() { close(descriptor_); }

absl::Status FileLock::AppendLine(std::string line) {
  char last = '\n';
  const off_t size = lseek(descriptor_, 0, SEEK_END);
  if (size > 0 && pread(descriptor_, &last, 1, size - 1) == 1 && last != '\n') line.insert(0, "\n");
  line += '\n';
  for (std::string_view rest = line; !rest.empty();) {
    const ssize_t written = write(descriptor_, rest.data(), rest.size());
    if (written < 0) return absl::ErrnoToStatus(errno, path_);
    rest.remove_prefix(written);
  }
  return fdatasync(descriptor_) == 0 ? absl::OkStatus() : absl::ErrnoToStatus(errno, path_);
}

absl::StatusOr<std::unique_ptr<BenchWorkspace>> BenchWorkspace::Open(const std::string& path) {
  RETURN_IF_ERROR(MakeFolders(path));
  std::unique_ptr<BenchWorkspace> workspace(new BenchWorkspace);
  workspace->root_ = fs::canonical(path);
  // Keeps a new scratch folder from looking abandoned before its own lock is taken.
  ASSIGN_OR_RETURN(const auto lock, FileLock::Acquire(*workspace / ".lock"));
  RemoveAbandonedScratch(workspace->root_);
  std::string scratch = *workspace / absl::StrCat(kScratchPrefix, "XXXXXX");
  if (mkdtemp(scratch.data()) == nullptr) return absl::ErrnoToStatus(errno, scratch);
  workspace->scratch_ = scratch;
  ASSIGN_OR_RETURN(workspace->in_use_, FileLock::Acquire(scratch + "/in_use"));
  return workspace;
}

BenchWorkspace::~BenchWorkspace() {
  std::error_code ignored;
  if (!scratch_.empty()) fs::remove_all(scratch_, ignored);
}

std::string BenchWorkspace::operator/(std::string_view relative) const {
  return fs::path(root_) / relative;
}

absl::StatusOr<std::string> BenchWorkspace::Log(std::string_view framework,
                                                std::string_view name) const {
  const std::string folder = *this / absl::StrCat("logs/", SafeFileName(framework));
  RETURN_IF_ERROR(MakeFolders(folder));
  return absl::StrCat(folder, "/", SafeFileName(name), ".log");
}

}  // namespace thimble
