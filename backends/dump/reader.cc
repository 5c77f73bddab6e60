#include "backends/dump/reader.h"

#include <algorithm>
#include <filesystem>
#include <tuple>
#include <utility>

#include "backends/dump/elements.h"
#include "backends/dump/manifest.h"
#include "ir/io/file.h"
#include "ir/io/npy.h"
#include "ir/io/npz.h"
#include "ir/status.h"

namespace thimble {
namespace {

namespace fs = std::filesystem;

// In both modes, from the configured path to a manifest, and at most from there to a file's folder.
constexpr int kFolderLevels = 2;

bool HasManifest(const fs::path& folder) {
  std::error_code error;
  return fs::exists(folder / kManifestName, error);
}

void FindManifests(const fs::path& folder, int levels, std::vector<fs::path>& found) {
  if (HasManifest(folder)) return found.push_back(folder);
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); levels > 0 && !error && entry != end(entry);
       entry.increment(error)) {
    FindManifests(entry->path(), levels - 1, found);
  }
}

absl::StatusOr<Tensor> Rearranged(const Tensor& stored, Elements elements) {
  elements.data = stored.data();
  return elements.ToTensor();
}

absl::StatusOr<Tensor> Unpacked(const Tensor& stored, const DumpedTensor& record) {
  if (record.packed_layout.empty()) {
    return Unsupported("holds the packing '", record.packing, "', which only its kernel reads");
  }
  const Elements elements = {stored.dtype(), record.shape, record.packed_layout};
  if (elements.count() == 0) return Tensor::Zeros(stored.dtype(), record.shape);
  // The first two tests keep the sums of the third from overflowing.
  bool fits = elements.count() <= stored.size();
  for (size_t axis = 0; fits && axis < record.shape.size(); ++axis) {
    int64_t last = record.shape[axis] - 1;
    for (const auto& [divisor, stride] : record.packed_layout[axis]) {
      fits = fits && (last < divisor || stride <= stored.size() / (last / divisor));
      last = std::min(last, divisor - 1);
    }
  }
  if (!fits || elements.Extent().second > stored.size()) {
    return Invalid("is shorter than its layout in the manifest");
  }
  return Rearranged(stored, elements);
}

const TensorName* FindName(const DumpedTensor& tensor, std::string_view name) {
  const auto found = std::ranges::find(tensor.names, name, &TensorName::name);
  return found == tensor.names.end() ? nullptr : &*found;
}

}  // namespace

absl::StatusOr<std::vector<DumpReader>> DumpReader::OpenAll(const std::string& path) {
  std::error_code error;
  const fs::path start = fs::canonical(path, error);
  if (error) return absl::ErrnoToStatus(error.value(), absl::StrCat(path, ": cannot read"));
  if (!fs::is_directory(start, error)) return Invalid(path, ": is not the folder of a dump");
  std::vector<fs::path> folders;
  FindManifests(start, kFolderLevels, folders);
  const bool is_inside = folders.empty();
  fs::path above = start;
  for (int level = 0; level < kFolderLevels && folders.empty(); ++level) {
    above = above.parent_path();
    FindManifests(above, 0, folders);
  }
  if (folders.empty()) {
    return absl::NotFoundError(absl::StrCat(path, ": holds no dump: found no ", kManifestName));
  }

  std::vector<DumpReader> readers;
  for (const fs::path& folder : folders) {
    const std::string file = folder / kManifestName;
    ASSIGN_OR_RETURN(const std::string text, ReadFile(file));
    ASSIGN_OR_RETURN(Manifest manifest, WithContext(ParseManifest(text), file));
    const auto is_named = [&](const DumpedIteration& iteration) {
      return folder / IterationFolder(manifest.info, iteration.number) == start;
    };
    if (is_inside && std::ranges::any_of(manifest.iterations, is_named)) {
      std::erase_if(manifest.iterations, std::not_fn(is_named));
    }
    readers.push_back({folder, std::move(manifest.info), std::move(manifest.iterations)});
  }
  std::ranges::sort(readers, {}, [](const DumpReader& reader) {
    const DumpInfo& info = reader.info_;
    return std::tie(info.net_name, info.device_id, info.graph, info.is_asynchronous);
  });
  return readers;
}

absl::StatusOr<DumpReader> DumpReader::Open(const std::string& path) {
  ASSIGN_OR_RETURN(std::vector<DumpReader> readers, OpenAll(path));
  DumpReader& first = readers.front();
  for (const DumpReader& other : readers) {
    if (other.info_.net_name != first.info_.net_name ||
        other.info_.is_asynchronous != first.info_.is_asynchronous) {
      return Invalid(path, ": holds several dumps; name one, such as ", first.folder_, " or ",
                     other.folder_);
    }
  }
  return std::move(first);
}

absl::StatusOr<Tensor> DumpReader::Read(const DumpedTensor& tensor) const {
  if (tensor.file.empty()) {
    return absl::FailedPreconditionError(absl::StrCat(
        folder_, R"(: holds statistics only; dump with saved_data "tensor" or "full")"));
  }
  const std::string path = fs::path(folder_) / tensor.file;
  Tensor stored;
  if (tensor.member.empty()) {
    ASSIGN_OR_RETURN(stored, ReadNpy(path));
  } else {
    ASSIGN_OR_RETURN(const NpzFile archive, NpzFile::Open(path));
    ASSIGN_OR_RETURN(stored, archive.Read(tensor.member));
  }
  if (!tensor.packing.empty()) return WithContext(Unpacked(stored, tensor), path);
  if (stored.shape() == tensor.shape) return stored;
  return Invalid(path, ": has shape ", ToString(stored.shape()), ", but the manifest says ",
                 ToString(tensor.shape));
}

absl::StatusOr<Tensor> DumpReader::Read(const DumpedTensor& tensor, std::string_view name) const {
  const TensorName* found = FindName(tensor, name);
  if (found == nullptr) return Invalid("the dumped tensor does not stand for '", name, "'");
  ASSIGN_OR_RETURN(Tensor stored, Read(tensor));
  if (found->perm.empty()) return stored;
  Elements elements = Elements::Dense(stored.dtype(), stored.shape());
  elements.Transpose(found->perm);
  return Rearranged(stored, std::move(elements));
}

absl::StatusOr<Tensor> DumpReader::Read(int64_t iteration, std::string_view name) const {
  const auto found = std::ranges::find(iterations_, iteration, &DumpedIteration::number);
  if (found == iterations_.end()) {
    return absl::NotFoundError(absl::StrCat(folder_, ": has no iteration ", iteration));
  }
  for (const DumpedTensor& tensor : found->inputs) {
    if (FindName(tensor, name) != nullptr) return Read(tensor, name);
  }
  for (const DumpedKernel& kernel : found->kernels) {
    for (const DumpedTensor& tensor : kernel.tensors) {
      if (FindName(tensor, name) != nullptr) return Read(tensor, name);
    }
  }
  return absl::NotFoundError(
      absl::StrCat(folder_, ": has no tensor '", name, "' in iteration ", iteration));
}

}  // namespace thimble
