#include "exporter/container.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <limits>
#include <utility>

#include "exporter/checksum.h"
#include "ir/io/file.h"
#include "ir/status.h"

namespace thimble {
namespace {

static_assert(std::endian::native == std::endian::little);

using Magic = std::array<char, 8>;

struct Format {
  std::string_view name;
  std::string_view noun;
  std::string_view magic;
  uint32_t version;
};

// In the order of FileKind.
constexpr std::array<Format, 4> kFormats = {{
    {"executable", "an executable", "\x89THMBEXE", 1},
    {"weights", "a weights file", "\x89THMBWGT", 1},
    {"dataset", "a dataset", "\x89THMBDAT", 1},
    {"checkpoint", "a checkpoint", "\x89THMBCKP", 1},
}};

const Format& FormatOf(FileKind kind) { return kFormats[static_cast<size_t>(kind)]; }

// Protobuf's own limit.
constexpr uint64_t kMaxMessageBytes = std::numeric_limits<int32_t>::max();

struct Header {
  Magic magic;
  uint32_t version;
  uint32_t reserved;
  uint64_t message_offset;
  uint64_t message_bytes;
  uint64_t message_checksum;
  std::array<uint64_t, 2> spare;
  uint64_t checksum;

  std::string_view bytes() const { return {reinterpret_cast<const char*>(this), sizeof(Header)}; }
  uint64_t RightChecksum() const { return Checksum(bytes().substr(0, offsetof(Header, checksum))); }
};
static_assert(sizeof(Header) == kHeaderBytes);

template <typename T>
absl::Span<std::byte> BytesToFill(T& value) {
  return {reinterpret_cast<std::byte*>(&value), sizeof(T)};
}

absl::StatusOr<Header> ReadHeader(const ByteSource& file, FileKind kind) {
  const Format& format = FormatOf(kind);
  const std::optional<FileKind> found = SniffKind(file);
  if (found && found != kind) {
    return Invalid(file.name(), ": is ", FormatOf(*found).noun, ", but ", format.noun,
                   " was expected");
  }
  if (!found && file.size() >= kHeaderBytes) {
    return Invalid(file.name(), ": is not ", format.noun, " that Thimble exported");
  }
  if (file.size() < kHeaderBytes) {
    return Invalid(file.name(), ": is cut short: it has ", file.size(), " bytes, too few for ",
                   format.noun);
  }
  Header header = {};
  RETURN_IF_ERROR(file.Read(0, BytesToFill(header)));
  // Before the checksum, since a later version may keep only the magic and the version.
  if (header.version > format.version) {
    return Unsupported(file.name(), ": has format version ", header.version,
                       ", but this release reads versions up to ", format.version,
                       "; use a newer Thimble, or export it again");
  }
  if (header.version == 0 || header.checksum != header.RightChecksum()) {
    return Damaged(file.name(), "its header does not match its checksum");
  }
  return header;
}

}  // namespace

std::string_view Name(FileKind kind) { return FormatOf(kind).name; }
uint32_t FormatVersion(FileKind kind) { return FormatOf(kind).version; }

std::optional<FileKind> SniffKind(const ByteSource& file) {
  Magic magic = {};
  if (!file.Read(0, BytesToFill(magic)).ok()) return std::nullopt;
  const auto* format =
      std::ranges::find(kFormats, std::string_view(magic.data(), magic.size()), &Format::magic);
  if (format == kFormats.end()) return std::nullopt;
  return static_cast<FileKind>(format - kFormats.begin());
}

std::optional<FileKind> SniffKind(const std::string& path) {
  const auto file = OpenFile(path);
  return file.ok() ? SniffKind(**file) : std::nullopt;
}

absl::StatusOr<Container> ReadContainer(const ByteSource& file, FileKind kind) {
  ASSIGN_OR_RETURN(const Header header, ReadHeader(file, kind));
  if (header.message_bytes > kMaxMessageBytes || header.message_offset < kHeaderBytes ||
      header.message_offset > std::numeric_limits<int64_t>::max()) {
    return Damaged(file.name(), "its header holds an impossible size");
  }
  if (const uint64_t size = header.message_offset + header.message_bytes;
      std::cmp_not_equal(size, file.size())) {
    return absl::DataLossError(absl::StrCat(
        file.name(), std::cmp_less(file.size(), size) ? ": is cut short" : ": is too long",
        ": expected ", size, " bytes, but it has ", file.size()));
  }
  Container container = {header.version, static_cast<int64_t>(header.message_offset),
                         std::string(header.message_bytes, '\0')};
  RETURN_IF_ERROR(file.Read(
      container.data_end,
      {reinterpret_cast<std::byte*>(container.message.data()), container.message.size()}));
  if (Checksum(container.message) != header.message_checksum) {
    return Damaged(file.name(), "its contents do not match their checksum");
  }
  return container;
}

absl::Status FinishContainer(AtomicFile& file, FileKind kind, int64_t data_end,
                             std::string_view message) {
  Header header = {.version = FormatVersion(kind),
                   .message_offset = static_cast<uint64_t>(data_end),
                   .message_bytes = message.size(),
                   .message_checksum = Checksum(message)};
  std::ranges::copy(FormatOf(kind).magic, header.magic.begin());
  header.checksum = header.RightChecksum();
  RETURN_IF_ERROR(file.Write(data_end, message));
  return file.Write(0, header.bytes());
}

absl::Status Damaged(std::string_view path, std::string_view reason) {
  return absl::DataLossError(absl::StrCat(path, ": is damaged: ", reason));
}

}  // namespace thimble
