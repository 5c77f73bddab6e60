#include "ir/io/zip.h"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "absl/log/check.h"
#include "ir/status.h"

namespace thimble {
namespace {

// Each record's signature, and the size of its fixed part.
constexpr std::string_view kHeader = "PK\3\4", kEntry = "PK\1\2", kEnd = "PK\5\6",
                           kWideEnd = "PK\6\6", kLocator = "PK\6\7";
constexpr int64_t kHeaderSize = 30, kEntrySize = 46, kEndSize = 22, kWideEndSize = 56,
                  kLocatorSize = 20;

constexpr uint16_t kStored = 0, kDeflated = 8;
constexpr uint16_t kEncrypted = 1 << 0, kUtf8Name = 1 << 11;
// A 32-bit field that holds this has its value in the extra field whose tag is kWideFields.
constexpr int64_t kElsewhere = 0xffffffff;
constexpr int64_t kWideFields = 1;
constexpr int64_t kWideVersion = 45;
constexpr int64_t kMaxDeflateRatio = 1032;  // Two bits for a match of 258 bytes.

// Negative if the top bit of eight bytes is set.
int64_t Get(std::string_view bytes, size_t offset, int width) {
  uint64_t value = 0;
  for (int i = width; i-- > 0;) value = value << 8 | static_cast<uint8_t>(bytes[offset + i]);
  return static_cast<int64_t>(value);
}

std::string Put(int64_t value, int width) {
  std::string bytes;
  for (int i = 0; i < width; ++i) bytes.push_back(static_cast<char>(value >> 8 * i));
  return bytes;
}

bool Holds(const ByteSource& archive, int64_t offset, int64_t size) {
  return offset >= 0 && size >= 0 && offset <= archive.size() && size <= archive.size() - offset;
}

absl::StatusOr<std::string> ReadRange(const ByteSource& archive, int64_t offset, int64_t size) {
  if (!Holds(archive, offset, size)) return Invalid("a record lies outside the file");
  std::string bytes(size, '\0');
  RETURN_IF_ERROR(archive.Read(offset, {reinterpret_cast<std::byte*>(bytes.data()), bytes.size()}));
  return bytes;
}

uint32_t AddToChecksum(uint32_t checksum, const void* data, size_t size) {
  // zlib starts afresh when given a null pointer.
  return size == 0 ? checksum : crc32_z(checksum, static_cast<const Bytef*>(data), size);
}

struct Directory {
  int64_t count;
  int64_t size;
  int64_t offset;
};

absl::StatusOr<Directory> FindDirectory(const ByteSource& archive) {
  // Only a comment of up to 65,535 bytes follows the last record.
  const int64_t length = std::min(archive.size(), kLocatorSize + kEndSize + 0xffff);
  ASSIGN_OR_RETURN(const std::string tail, ReadRange(archive, archive.size() - length, length));
  for (int64_t end = length - kEndSize; end >= 0; --end) {
    if (tail.compare(end, 4, kEnd) != 0 || end + kEndSize + Get(tail, end + 20, 2) > length)
      continue;
    const int64_t locator = end - kLocatorSize;
    if (locator < 0 || tail.compare(locator, 4, kLocator) != 0) {
      return Directory{Get(tail, end + 10, 2), Get(tail, end + 12, 4), Get(tail, end + 16, 4)};
    }
    ASSIGN_OR_RETURN(const std::string wide,
                     ReadRange(archive, Get(tail, locator + 8, 8), kWideEndSize));
    if (!wide.starts_with(kWideEnd)) break;
    return Directory{Get(wide, 32, 8), Get(wide, 40, 8), Get(wide, 48, 8)};
  }
  return Invalid("it ends in no ZIP directory");
}

// Empty if there is none.
std::string_view FindWideFields(std::string_view extra) {
  while (extra.size() >= 4) {
    const std::string_view field = extra.substr(4, Get(extra, 2, 2));
    if (Get(extra, 0, 2) == kWideFields) return field;
    extra.remove_prefix(4 + field.size());
  }
  return {};
}

absl::StatusOr<ZipEntry> TakeEntry(std::string_view& rest) {
  const auto damaged = [] { return Invalid("its directory is damaged"); };
  if (std::ssize(rest) < kEntrySize || !rest.starts_with(kEntry)) return damaged();
  const int64_t name_size = Get(rest, 28, 2), extra_size = Get(rest, 30, 2);
  const int64_t size = kEntrySize + name_size + extra_size + Get(rest, 32, 2);
  if (std::ssize(rest) < size) return damaged();
  ZipEntry entry = {.name = std::string(rest.substr(kEntrySize, name_size)),
                    .flags = static_cast<uint16_t>(Get(rest, 8, 2)),
                    .method = static_cast<uint16_t>(Get(rest, 10, 2)),
                    .checksum = static_cast<uint32_t>(Get(rest, 16, 4)),
                    .size = Get(rest, 24, 4),
                    .packed_size = Get(rest, 20, 4),
                    .header_offset = Get(rest, 42, 4)};
  std::string_view wide = FindWideFields(rest.substr(kEntrySize + name_size, extra_size));
  for (int64_t* field : {&entry.size, &entry.packed_size, &entry.header_offset}) {
    if (*field != kElsewhere) continue;
    if (wide.size() < 8) return damaged();
    *field = Get(wide, 0, 8);
    if (*field < 0) return damaged();
    wide.remove_prefix(8);
  }
  rest.remove_prefix(size);
  return entry;
}

// Python refuses a whole archive in which one name wrongly claims to be UTF-8.
bool IsUtf8(std::string_view text) {
  constexpr std::array<uint32_t, 5> kLeast = {0, 0, 0x80, 0x800, 0x10000};
  while (!text.empty()) {
    const auto lead = static_cast<uint8_t>(text.front());
    const int size = std::countl_one(lead);
    if (size == 1 || size > 4 || size > std::ssize(text)) return false;
    uint32_t point = lead & (0x7f >> size);
    for (int i = 1; i < size; ++i) {
      if ((text[i] & 0xc0) != 0x80) return false;
      point = point << 6 | (text[i] & 0x3f);
    }
    if (point < kLeast[size] || point > 0x10ffff || (point & ~0x7ffU) == 0xd800) return false;
    text.remove_prefix(std::max(size, 1));
  }
  return true;
}

}  // namespace

absl::StatusOr<std::vector<ZipEntry>> ListZip(const ByteSource& archive) {
  ASSIGN_OR_RETURN(const Directory directory, FindDirectory(archive));
  ASSIGN_OR_RETURN(const std::string bytes, ReadRange(archive, directory.offset, directory.size));
  std::vector<ZipEntry> entries;
  for (std::string_view rest = bytes; !rest.empty();) {
    ASSIGN_OR_RETURN(entries.emplace_back(), TakeEntry(rest));
  }
  if (std::ssize(entries) != directory.count) return Invalid("its directory is damaged");
  // Members that share their bytes would let a small file take any time to read.
  for (int64_t room = archive.size(); const ZipEntry& entry : entries) {
    room -= entry.packed_size;
    if (room < 0) return Invalid("its members take more bytes than it has");
  }
  return entries;
}

struct ZipReader::Inflater {
  z_stream stream = {};
  std::array<std::byte, 1 << 16> window;
};

ZipReader::~ZipReader() {
  if (inflater_ != nullptr) inflateEnd(&inflater_->stream);
}

absl::StatusOr<std::unique_ptr<ZipReader>> ZipReader::Open(
    std::shared_ptr<const ByteSource> archive, const ZipEntry& entry) {
  if ((entry.flags & kEncrypted) != 0) return Unsupported("is encrypted");
  if (entry.method != kStored && entry.method != kDeflated) {
    return Unsupported("is compressed by ZIP method ", entry.method, "; expected none or deflate");
  }
  // No checksum covers the name, but it is written twice.
  const int64_t size = kHeaderSize + std::ssize(entry.name);
  ASSIGN_OR_RETURN(const std::string header,
                   WithContext(ReadRange(*archive, entry.header_offset, size), "is damaged"));
  if (!header.starts_with(kHeader) || kHeaderSize + Get(header, 26, 2) != size ||
      !header.ends_with(entry.name)) {
    return Invalid("is damaged: its header disagrees with the directory");
  }
  const int64_t offset = entry.header_offset + size + Get(header, 28, 2);
  if (!Holds(*archive, offset, entry.packed_size) ||
      (entry.method == kStored ? entry.size != entry.packed_size
                               : entry.size / kMaxDeflateRatio > entry.packed_size)) {
    return Invalid("is damaged: it has an impossible size");
  }

  std::unique_ptr<ZipReader> reader(new ZipReader);
  reader->archive_ = std::move(archive);
  reader->offset_ = offset;
  reader->packed_left_ = entry.packed_size;
  reader->left_ = entry.size;
  reader->expected_checksum_ = entry.checksum;
  if (entry.method == kDeflated) {
    reader->inflater_ = std::make_unique<Inflater>();
    if (inflateInit2(&reader->inflater_->stream, -MAX_WBITS) != Z_OK) {
      return absl::ResourceExhaustedError("there is no memory to inflate it");
    }
  }
  return reader;
}

absl::Status ZipReader::ReadPacked(absl::Span<std::byte> destination) {
  packed_left_ -= std::ssize(destination);
  return archive_->Read(std::exchange(offset_, offset_ + std::ssize(destination)), destination);
}

absl::Status ZipReader::Inflate(absl::Span<std::byte> destination) {
  z_stream& stream = inflater_->stream;
  while (!destination.empty()) {
    if (stream.avail_in == 0 && packed_left_ > 0) {
      const auto packed = absl::MakeSpan(inflater_->window).subspan(0, packed_left_);
      RETURN_IF_ERROR(ReadPacked(packed));
      stream.next_in = reinterpret_cast<Bytef*>(packed.data());
      stream.avail_in = packed.size();
    }
    const uInt room = std::min<size_t>(destination.size(), size_t{1} << 30);
    stream.next_out = reinterpret_cast<Bytef*>(destination.data());
    stream.avail_out = room;
    const int result = inflate(&stream, Z_NO_FLUSH);
    destination.remove_prefix(room - stream.avail_out);
    if (result != Z_OK && !(result == Z_STREAM_END && destination.empty())) {
      return Invalid("is damaged: ", stream.msg != nullptr ? stream.msg : "it ends early");
    }
  }
  return absl::OkStatus();
}

absl::Status ZipReader::Read(absl::Span<std::byte> destination) {
  if (std::ssize(destination) > left_) return Invalid("is cut short");
  left_ -= std::ssize(destination);
  RETURN_IF_ERROR(inflater_ != nullptr ? Inflate(destination) : ReadPacked(destination));
  checksum_ = AddToChecksum(checksum_, destination.data(), destination.size());
  return absl::OkStatus();
}

absl::Status ZipReader::Finish() {
  std::vector<std::byte> unused(std::min<int64_t>(left_, 1 << 16));
  while (left_ > 0) RETURN_IF_ERROR(Read(absl::MakeSpan(unused).subspan(0, left_)));
  if (checksum_ != expected_checksum_) return Invalid("is damaged: its checksum does not match");
  return absl::OkStatus();
}

absl::Status ZipWriter::Append(std::string_view bytes) {
  return file_.Write(std::exchange(offset_, offset_ + std::ssize(bytes)), bytes);
}

absl::Status ZipWriter::Add(std::string_view name, std::initializer_list<std::string_view> parts) {
  Begin(name);
  for (const std::string_view part : parts) RETURN_IF_ERROR(Extend(part));
  return End();
}

// Leaves room for the header, which holds the checksum.
void ZipWriter::Begin(std::string_view name) {
  CHECK(name.size() <= kMaxNameSize);
  name_ = name;
  header_offset_ = std::exchange(offset_, offset_ + kHeaderSize + std::ssize(name) + 4 + 16);
  size_ = 0;
  checksum_ = 0;
}

absl::Status ZipWriter::Extend(std::string_view part) {
  checksum_ = AddToChecksum(checksum_, part.data(), part.size());
  size_ += std::ssize(part);
  return Append(part);
}

// Sizes and offsets are always 64 bits wide, so that large archives take no path of their own.
absl::Status ZipWriter::End() {
  constexpr int64_t kFirstOfJanuary1980 = (1 << 5) | 1;
  const std::string shared =
      absl::StrCat(Put(kWideVersion, 2), Put(IsUtf8(name_) ? kUtf8Name : 0, 2), Put(kStored, 2),
                   /*time*/ Put(0, 2), Put(kFirstOfJanuary1980, 2), Put(checksum_, 4),
                   Put(kElsewhere, 4), Put(kElsewhere, 4), Put(std::ssize(name_), 2));
  const std::string sizes = Put(size_, 8) + Put(size_, 8);
  const std::string no_comment_disk_or_attributes(10, '\0');
  absl::StrAppend(&directory_, kEntry, Put(kWideVersion, 2), shared, Put(4 + 24, 2),
                  no_comment_disk_or_attributes, Put(kElsewhere, 4), name_, Put(kWideFields, 2),
                  Put(24, 2), sizes, Put(header_offset_, 8));
  ++count_;
  return file_.Write(header_offset_, absl::StrCat(kHeader, shared, Put(4 + 16, 2), name_,
                                                  Put(kWideFields, 2), Put(16, 2), sizes));
}

absl::Status ZipWriter::Finish() {
  const int64_t size = std::ssize(directory_);
  const std::string first_disk = Put(0, 4);
  std::string tail = std::move(directory_);
  // NumPy knows an empty archive by its first record being the last.
  if (count_ > 0) {
    absl::StrAppend(&tail, kWideEnd, Put(kWideEndSize - 12, 8), Put(kWideVersion, 2),
                    Put(kWideVersion, 2), first_disk, first_disk, Put(count_, 8), Put(count_, 8),
                    Put(size, 8), Put(offset_, 8));
    absl::StrAppend(&tail, kLocator, first_disk, Put(offset_ + size, 8), /*disks*/ Put(1, 4));
  }
  const std::string count = Put(std::min<int64_t>(count_, 0xffff), 2);
  absl::StrAppend(&tail, kEnd, first_disk, count, count, Put(std::min(size, kElsewhere), 4),
                  Put(std::min(offset_, kElsewhere), 4), /*comment*/ Put(0, 2));
  return Append(tail);
}

}  // namespace thimble
