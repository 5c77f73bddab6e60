#include "ir/io/npz.h"

#include <zip.h>

#include <algorithm>
#include <deque>
#include <limits>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/strip.h"
#include "ir/io/atomic_file.h"
#include "ir/io/file.h"
#include "ir/io/npy_format.h"
#include "ir/status.h"

namespace thimble {
namespace {

constexpr std::string_view kSuffix = ".npy";

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

class ZipError {
 public:
  explicit ZipError(int code = ZIP_ER_OK) { zip_error_init_with_code(&error_, code); }
  ZipError(const ZipError&) = delete;
  ZipError& operator=(const ZipError&) = delete;
  ~ZipError() { zip_error_fini(&error_); }

  zip_error_t* get() { return &error_; }
  const char* message() { return zip_error_strerror(&error_); }

 private:
  zip_error_t error_;
};

absl::StatusOr<Tensor> ReadMember(zip_t* archive, const zip_stat_t& info) {
  if (info.size > std::numeric_limits<int64_t>::max()) return Invalid("has an impossible size");
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> member(
      zip_fopen_index(archive, info.index, 0), zip_fclose);
  if (member == nullptr) return Invalid(zip_strerror(archive));
  const auto read = [&](absl::Span<std::byte> destination) {
    while (!destination.empty()) {
      const zip_int64_t count = zip_fread(member.get(), destination.data(), destination.size());
      if (count < 0) return Invalid("is damaged: ", zip_file_strerror(member.get()));
      if (count == 0) return Invalid("is cut short");
      destination.remove_prefix(count);
    }
    return absl::OkStatus();
  };
  ASSIGN_OR_RETURN(Tensor tensor, DecodeNpy(static_cast<int64_t>(info.size), read));
  // libzip compares the checksum only once a read meets the end.
  char extra = 0;
  const zip_int64_t count = zip_fread(member.get(), &extra, 1);
  if (count < 0) return Invalid("is damaged: ", zip_file_strerror(member.get()));
  if (count > 0) return Invalid("is longer than the archive says");
  return tensor;
}

absl::StatusOr<TensorMap> ReadMembers(zip_t* archive) {
  TensorMap tensors;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive, 0); ++i) {
    zip_stat_t info;
    if (zip_stat_index(archive, i, ZIP_FL_ENC_RAW, &info) != 0) {
      return Invalid(zip_strerror(archive));
    }
    const std::string_view member = info.name;
    if (member.ends_with('/') && info.size == 0) continue;  // Zip tools list folders too.
    const std::string_view name = absl::StripSuffix(member, kSuffix);
    const std::string context = absl::StrCat("array '", name, "'");
    ASSIGN_OR_RETURN(Tensor tensor, WithContext(ReadMember(archive, info), context));
    if (!tensors.emplace(name, std::move(tensor)).second) return Invalid(context, " occurs twice");
  }
  return tensors;
}

// Presents an AtomicFile to libzip as an archive that starts out empty.
struct Sink {
  static zip_int64_t Call(void* self, void* data, zip_uint64_t size, zip_source_cmd_t command) {
    Sink& sink = *static_cast<Sink*>(self);
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_WRITABLE;
      case ZIP_SOURCE_STAT:
        zip_stat_init(static_cast<zip_stat_t*>(data));
        return sizeof(zip_stat_t);
      case ZIP_SOURCE_WRITE:
        sink.status.Update(sink.file.Write(sink.offset, {static_cast<const char*>(data), size}));
        sink.offset += static_cast<int64_t>(size);
        sink.end = std::max(sink.end, sink.offset);
        return sink.status.ok() ? static_cast<zip_int64_t>(size) : -1;
      case ZIP_SOURCE_SEEK_WRITE:
        sink.offset = zip_source_seek_compute_offset(sink.offset, sink.end, data, size, nullptr);
        return sink.offset < 0 ? -1 : 0;
      case ZIP_SOURCE_TELL_WRITE:
        return sink.offset;
      case ZIP_SOURCE_ERROR:
        return zip_error_to_data(ZipError(ZIP_ER_WRITE).get(), data, size);
      default:  // There is nothing to read, and the caller commits.
        return 0;
    }
  }

  AtomicFile& file;
  int64_t offset = 0;
  int64_t end = 0;
  absl::Status status;
};

// libzip reads `npy` only when the archive is closed.
absl::Status AddMember(zip_t* archive, const std::string& name, EncodedNpy& npy) {
  const std::string member = absl::StrCat(name, kSuffix);
  if (member.size() > std::numeric_limits<uint16_t>::max() ||
      member.find('\0') != std::string::npos) {
    return Invalid("an archive cannot hold the name '", absl::CHexEscape(name.substr(0, 100)), "'");
  }
  const zip_buffer_fragment_t parts[] = {
      {reinterpret_cast<zip_uint8_t*>(npy.header.data()), npy.header.size()},
      {reinterpret_cast<zip_uint8_t*>(npy.elements.data()),
       static_cast<zip_uint64_t>(npy.elements.byte_size())}};
  zip_source_t* source = zip_source_buffer_fragment(archive, parts, std::size(parts), 0);
  if (source == nullptr) return Invalid(zip_strerror(archive));
  const zip_int64_t index = zip_file_add(archive, member.c_str(), source, ZIP_FL_ENC_GUESS);
  if (index < 0) zip_source_free(source);
  constexpr zip_uint16_t kFirstOfJanuary1980 = (1 << 5) | 1;
  if (index < 0 || zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) != 0 ||
      zip_file_set_dostime(archive, index, 0, kFirstOfJanuary1980, 0) != 0) {
    return Invalid("array '", name, "': ", zip_strerror(archive));
  }
  return absl::OkStatus();
}

absl::Status WriteMembers(Sink& sink, const TensorMap& tensors) {
  ZipError error;
  zip_source_t* source = zip_source_function_create(Sink::Call, &sink, error.get());
  if (source == nullptr) return Invalid(error.message());
  std::deque<EncodedNpy> members;
  Archive archive(zip_open_from_source(source, ZIP_CREATE | ZIP_TRUNCATE, error.get()),
                  zip_discard);
  if (archive == nullptr) {
    zip_source_free(source);
    return Invalid(error.message());
  }
  zip_set_archive_flag(archive.get(), ZIP_AFL_CREATE_OR_KEEP_FILE_FOR_EMPTY_ARCHIVE, 1);
  for (const auto& [name, tensor] : tensors) {
    ASSIGN_OR_RETURN(EncodedNpy npy, EncodeNpy(tensor));
    RETURN_IF_ERROR(AddMember(archive.get(), name, members.emplace_back(std::move(npy))));
  }
  // Closing frees the archive, unless it fails.
  zip_t* closing = archive.release();
  if (zip_close(closing) == 0) return absl::OkStatus();
  archive.reset(closing);
  return Invalid(zip_strerror(closing));
}

}  // namespace

absl::StatusOr<TensorMap> ReadNpz(const std::string& path) {
  ASSIGN_OR_RETURN(const auto file, OpenFile(path));
  if (file->size() == 0) return Invalid(path, ": is empty, but a .npz archive was expected");
  int code = ZIP_ER_OK;
  const Archive archive(zip_open(path.c_str(), ZIP_RDONLY, &code), zip_discard);
  if (archive == nullptr) {
    return Invalid(path, ": is not a whole .npz archive: ", ZipError(code).message());
  }
  return WithContext(ReadMembers(archive.get()), path);
}

absl::Status WriteNpz(const std::string& path, const TensorMap& tensors) {
  ASSIGN_OR_RETURN(const auto file, AtomicFile::Create(path));
  Sink sink = {.file = *file};
  const absl::Status status = WriteMembers(sink, tensors);
  RETURN_IF_ERROR(sink.status);  // It knows the cause better than libzip does.
  RETURN_IF_ERROR(WithContext(status, path));
  return file->Commit();
}

}  // namespace thimble
