#include "ir/io/npz.h"

#include <algorithm>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/strip.h"
#include "ir/io/atomic_file.h"
#include "ir/io/file.h"
#include "ir/io/file_kind.h"
#include "ir/io/npy_format.h"
#include "ir/io/npz_array.h"
#include "ir/io/zip.h"
#include "ir/status.h"

namespace thimble {
namespace {

constexpr std::string_view kSuffix = ".npy";

// Real arrays that shrink further hold little but one value.
constexpr int64_t kFreelyUnpackedBytes = int64_t{1} << 30;
constexpr int64_t kMaxUnpackedRatio = 200;

absl::Status CheckUnpackedSize(const std::vector<ZipEntry>& entries, int64_t archive_bytes) {
  const int64_t limit = kFreelyUnpackedBytes + kMaxUnpackedRatio * archive_bytes;
  for (int64_t left = limit; const ZipEntry& entry : entries) {
    left -= entry.size;
    if (left >= 0) continue;
    return Invalid("unpacks to more than the limit of ", limit,
                   " bytes for an archive of its size; ",
                   "if that is meant, save it uncompressed with numpy.savez");
  }
  return absl::OkStatus();
}

// One array of an archive, whose header has been read.
class Member {
 public:
  static absl::StatusOr<std::shared_ptr<Member>> Open(std::shared_ptr<const ByteSource> archive,
                                                      const ZipEntry& entry) {
    auto member = std::make_shared<Member>();
    ASSIGN_OR_RETURN(member->reader_, ZipReader::Open(std::move(archive), entry));
    ASSIGN_OR_RETURN(member->layout_,
                     DecodeNpyHeader(entry.size, std::bind_front(&Member::Read, member)));
    return member;
  }

  absl::StatusOr<Tensor> ReadAll() {
    ASSIGN_OR_RETURN(Tensor tensor,
                     DecodeNpyElements(layout_, std::bind_front(&Member::Read, this)));
    RETURN_IF_ERROR(reader_->Finish());
    return tensor;
  }

  absl::StatusOr<std::optional<Tensor>> NextSlice(int64_t count) {
    if (layout_.shape.empty()) return Invalid("is a scalar, but its first axis should count items");
    count = std::min(count, layout_.shape.front());
    if (next_slice_ >= count) return std::nullopt;
    NpyLayout slice = layout_;
    slice.shape.erase(slice.shape.begin());
    const int64_t index = next_slice_++;
    if (layout_.fortran_order) {
      if (!whole_) {
        ASSIGN_OR_RETURN(whole_, ReadAll());
      }
      const int64_t offset = index * ByteSize(slice.dtype, ElementCount(slice.shape));
      return Tensor::Borrow(slice.dtype, slice.shape, whole_->data() + offset).Clone();
    }
    ASSIGN_OR_RETURN(Tensor tensor, DecodeNpyElements(slice, std::bind_front(&Member::Read, this)));
    if (next_slice_ == count) RETURN_IF_ERROR(reader_->Finish());
    return tensor;
  }

 private:
  absl::Status Read(absl::Span<std::byte> destination) { return reader_->Read(destination); }

  std::unique_ptr<ZipReader> reader_;
  NpyLayout layout_ = {};
  int64_t next_slice_ = 0;
  std::optional<Tensor> whole_;
};

// The result of `use(archive, entry, context)` for each array, by name.
template <typename Map, typename Use>
absl::StatusOr<Map> ForEachArray(const std::string& path, const Use& use) {
  ASSIGN_OR_RETURN(const auto file, OpenFile(path));
  if (file->size() == 0) return Invalid(path, ": is empty, but a .npz archive was expected");
  if (const std::optional<std::string> kind = GuessFileKind(*file, WantedFile::kArrays)) {
    return Invalid(path, ": is ", *kind);
  }
  ASSIGN_OR_RETURN(const auto entries,
                   WithContext(ListZip(*file), path + ": is not a whole .npz archive"));
  RETURN_IF_ERROR(WithContext(CheckUnpackedSize(entries, file->size()), path));
  Map results;
  for (const ZipEntry& entry : entries) {
    if (entry.name.ends_with('/') && entry.size == 0) continue;  // Zip tools list folders too.
    const std::string_view name = absl::StripSuffix(entry.name, kSuffix);
    const std::string context = absl::StrCat(path, ": array '", name, "'");
    ASSIGN_OR_RETURN(auto result, use(file, entry, context));
    if (!results.emplace(name, std::move(result)).second) return Invalid(context, " occurs twice");
  }
  return results;
}

// The result of `use(member, context)` for each array, by name.
template <typename Map, typename Use>
absl::StatusOr<Map> ForEachMember(const std::string& path, const Use& use) {
  return ForEachArray<Map>(
      path,
      [&](const auto& archive, const ZipEntry& entry,
          const std::string& context) -> absl::StatusOr<typename Map::mapped_type> {
        ASSIGN_OR_RETURN(const auto member, WithContext(Member::Open(archive, entry), context));
        return use(member, context);
      });
}

}  // namespace

absl::StatusOr<TensorMap> ReadNpz(const std::string& path) {
  return ForEachMember<TensorMap>(path, [](const auto& member, const std::string& context) {
    return WithContext(member->ReadAll(), context);
  });
}

absl::StatusOr<NpzFile> NpzFile::Open(const std::string& path) {
  using Readers = decltype(readers_);
  NpzFile file;
  file.path_ = path;
  const auto defer = [&](const auto& archive, const ZipEntry& entry,
                         const std::string& context) -> absl::StatusOr<Readers::mapped_type> {
    file.names_.emplace_back(absl::StripSuffix(entry.name, kSuffix));
    return [=]() -> absl::StatusOr<Tensor> {
      ASSIGN_OR_RETURN(const auto member, WithContext(Member::Open(archive, entry), context));
      return WithContext(member->ReadAll(), context);
    };
  };
  ASSIGN_OR_RETURN(file.readers_, ForEachArray<Readers>(path, defer));
  return file;
}

absl::StatusOr<Tensor> NpzFile::Read(std::string_view name) const {
  const auto found = readers_.find(name);
  if (found != readers_.end()) return found->second();
  return absl::NotFoundError(absl::StrCat(path_, ": has no array '", name, "'"));
}

absl::StatusOr<std::map<std::string, NpzSlices>> StreamNpz(const std::string& path, int64_t count) {
  return ForEachMember<std::map<std::string, NpzSlices>>(
      path, [count](const auto& member, const std::string& context) -> absl::StatusOr<NpzSlices> {
        return [=] { return WithContext(member->NextSlice(count), context); };
      });
}

absl::StatusOr<Examples> OpenNpzExamples(const std::string& path, const std::string& spill_folder) {
  using Arrays = decltype(Examples::arrays);
  const auto open = [&](const auto& archive, const ZipEntry& entry, const std::string&) {
    return absl::StatusOr<Arrays::mapped_type>(std::in_place,
                                               OpenNpzArray(archive, entry, spill_folder));
  };
  ASSIGN_OR_RETURN(Arrays arrays, ForEachArray<Arrays>(path, open));
  return Examples{path, std::move(arrays)};
}

absl::Status WriteNpz(const std::string& path, const TensorMap& tensors) {
  ASSIGN_OR_RETURN(const auto file, AtomicFile::Create(path));
  ZipWriter writer(*file);
  for (const auto& [name, tensor] : tensors) {
    const std::string member = absl::StrCat(name, kSuffix);
    if (member.size() > ZipWriter::kMaxNameSize || member.find('\0') != std::string::npos) {
      return Invalid(path, ": an archive cannot hold the name '",
                     absl::CHexEscape(name.substr(0, 100)), "'");
    }
    ASSIGN_OR_RETURN(const EncodedNpy npy, WithContext(EncodeNpy(tensor), path));
    const std::string_view elements(reinterpret_cast<const char*>(npy.elements.data()),
                                    npy.elements.byte_size());
    RETURN_IF_ERROR(writer.Add(member, {npy.header, elements}));
  }
  RETURN_IF_ERROR(writer.Finish());
  return file->Commit();
}

}  // namespace thimble
