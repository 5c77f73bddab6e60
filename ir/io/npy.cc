#include "ir/io/npy.h"

#include "ir/io/atomic_file.h"
#include "ir/io/file.h"
#include "ir/io/file_kind.h"
#include "ir/io/npy_format.h"
#include "ir/status.h"

namespace thimble {

absl::StatusOr<Tensor> ReadNpy(const std::string& path) {
  ASSIGN_OR_RETURN(const auto file, OpenFile(path));
  int64_t offset = 0;
  const auto read = [&](absl::Span<std::byte> destination) {
    RETURN_IF_ERROR(file->Read(offset, destination));
    offset += std::ssize(destination);
    return absl::OkStatus();
  };
  absl::StatusOr<Tensor> array = DecodeNpy(file->size(), read);
  if (const auto kind = array.ok() ? std::nullopt : GuessFileKind(*file, WantedFile::kArrays)) {
    return Invalid(path, ": is ", *kind);
  }
  return WithContext(std::move(array), path);
}

absl::Status WriteNpy(const std::string& path, const Tensor& tensor) {
  ASSIGN_OR_RETURN(const EncodedNpy npy, WithContext(EncodeNpy(tensor), path));
  ASSIGN_OR_RETURN(const auto file, AtomicFile::Create(path));
  const std::string_view elements(reinterpret_cast<const char*>(npy.elements.data()),
                                  npy.elements.byte_size());
  RETURN_IF_ERROR(file->Write(0, npy.header));
  RETURN_IF_ERROR(file->Write(std::ssize(npy.header), elements));
  return file->Commit();
}

}  // namespace thimble
