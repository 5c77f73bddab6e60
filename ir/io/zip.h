// As much of the ZIP format as .npz files use: members that are stored or deflated, of any size.
// It rests on zlib alone, because libzip brings OpenSSL, which outweighs the whole small runner.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/constant.h"
#include "ir/io/atomic_file.h"

namespace thimble {

// What an archive's directory says of one member.
struct ZipEntry {
  std::string name;
  uint16_t flags = 0;
  uint16_t method = 0;
  uint32_t checksum = 0;
  int64_t size = 0;
  int64_t packed_size = 0;
  int64_t header_offset = 0;
};

absl::StatusOr<std::vector<ZipEntry>> ListZip(const ByteSource& archive);

// Reads one member from start to end.
class ZipReader {
 public:
  static absl::StatusOr<std::unique_ptr<ZipReader>> Open(std::shared_ptr<const ByteSource> archive,
                                                         const ZipEntry& entry);
  ~ZipReader();

  // Fills all of `destination`, or fails.
  absl::Status Read(absl::Span<std::byte> destination);
  // Skips what is left, and compares the checksum.
  absl::Status Finish();

  // Where the next byte lies in the archive, unless the member is compressed.
  std::optional<int64_t> stored_offset() const {
    return inflater_ == nullptr ? std::optional(offset_) : std::nullopt;
  }

 private:
  struct Inflater;
  ZipReader() = default;
  absl::Status ReadPacked(absl::Span<std::byte> destination);
  absl::Status Inflate(absl::Span<std::byte> destination);

  std::shared_ptr<const ByteSource> archive_;
  std::unique_ptr<Inflater> inflater_;  // Null for a stored member.
  int64_t offset_ = 0;
  int64_t packed_left_ = 0;
  int64_t left_ = 0;
  uint32_t checksum_ = 0;
  uint32_t expected_checksum_ = 0;
};

// Stores members uncompressed and undated, so that the same members give the same bytes.
class ZipWriter {
 public:
  static constexpr size_t kMaxNameSize = 0xffff;

  explicit ZipWriter(AtomicFile& file) : file_(file) {}

  // The member holds `parts`, one after another.
  absl::Status Add(std::string_view name, std::initializer_list<std::string_view> parts);
  // The same in steps: Begin, Extend for each part, and End.
  void Begin(std::string_view name);
  absl::Status Extend(std::string_view part);
  absl::Status End();
  // Writes the directory. The caller commits the file.
  absl::Status Finish();

 private:
  absl::Status Append(std::string_view bytes);

  AtomicFile& file_;
  int64_t offset_ = 0;
  int64_t count_ = 0;
  std::string directory_;
  // Of the member that has begun.
  std::string name_;
  int64_t header_offset_ = 0;
  int64_t size_ = 0;
  uint32_t checksum_ = 0;
};

}  // namespace thimble
