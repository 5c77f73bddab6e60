#include "exporter/paths.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <vector>

#include "absl/strings/str_join.h"
#include "exporter/container.h"
#include "exporter/weights_file.h"
#include "ir/io/file.h"
#include "ir/status.h"

namespace thimble {
namespace {

namespace fs = std::filesystem;

using Paths = std::vector<std::string>;

bool IsFolder(const std::string& path) {
  std::error_code error;
  return fs::is_directory(path, error);
}

bool Exists(const std::string& path) {
  std::error_code error;
  return fs::exists(path, error);
}

// The .bin files of `folder`, sorted.
absl::StatusOr<Paths> ListFiles(const std::string& folder) {
  Paths paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    if (entry->path().extension() == ".bin") paths.push_back(entry->path());
  }
  if (error) return absl::ErrnoToStatus(error.value(), absl::StrCat(folder, ": cannot list"));
  std::ranges::sort(paths);
  return paths;
}

Paths OfKind(Paths paths, FileKind kind) {
  std::erase_if(paths, [&](const std::string& path) { return SniffKind(path) != kind; });
  return paths;
}

bool Fits(const std::string& path, uint64_t id) {
  const auto file = OpenFile(path);
  const auto info = file.ok() ? ReadWeightsInfo(**file) : file.status();
  return info.ok() && info->executable_id == id;
}

}  // namespace

std::string MetadataPath(const std::string& executable) {
  return fs::path(executable).replace_extension(".json");
}

std::string WeightsFileName(const std::string& executable) {
  return fs::path(executable).filename().replace_extension(".weights.bin");
}

bool IsExport(const std::string& path) {
  if (IsFolder(path) || path.ends_with(".json") || SniffKind(path)) return true;
  // An executable whose first bytes are damaged is still known by its metadata.
  return path.ends_with(".bin") && Exists(MetadataPath(path));
}

absl::StatusOr<std::string> FindExecutable(const std::string& path) {
  if (!IsFolder(path)) {
    if (!path.ends_with(".json")) return path;
    RETURN_IF_ERROR(OpenFile(path).status());
    return fs::path(path).replace_extension(".bin").string();
  }
  ASSIGN_OR_RETURN(const Paths files, ListFiles(path));
  Paths found = OfKind(files, FileKind::kExecutable);
  // Reading a file that only stands where an executable should will say what is wrong with it.
  if (found.empty()) std::ranges::copy_if(files, std::back_inserter(found), Exists, MetadataPath);
  if (found.size() == 1) return found.front();
  if (found.empty()) return absl::NotFoundError(absl::StrCat(path, ": holds no executable"));
  return Invalid(path, ": holds several executables; name one of ", absl::StrJoin(found, ", "));
}

absl::StatusOr<std::string> FindWeights(const std::string& given, const std::string& executable,
                                        uint64_t id) {
  if (!given.empty() && !IsFolder(given)) return given;
  std::string folder = given.empty() ? fs::path(executable).parent_path().string() : given;
  if (folder.empty()) folder = ".";
  std::string own = fs::path(folder) / WeightsFileName(executable);
  if (Exists(own)) return own;

  ASSIGN_OR_RETURN(const Paths files, ListFiles(folder));
  Paths found = OfKind(files, FileKind::kWeights);
  // Mapping a lone file will say why it does not fit.
  if (found.size() > 1) std::erase_if(found, [&](const auto& path) { return !Fits(path, id); });
  if (found.size() == 1) return found.front();
  if (found.empty()) {
    return absl::NotFoundError(absl::StrCat(folder, ": holds no weights for ", executable,
                                            "; name their file or folder with --weights"));
  }
  return Invalid(folder, ": holds several weights files for ", executable, "; name one of ",
                 absl::StrJoin(found, ", "), " with --weights");
}

absl::StatusOr<std::string> FindExportedFile(const std::string& path) {
  absl::StatusOr<std::string> executable = FindExecutable(path);
  if (!absl::IsNotFound(executable.status()) || !IsFolder(path)) return executable;
  ASSIGN_OR_RETURN(const Paths files, ListFiles(path));
  if (files.size() == 1) return files.front();
  return executable;
}

}  // namespace thimble
