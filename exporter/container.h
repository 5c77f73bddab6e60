// What every exported .bin file shares: a header, then data, then one Protobuf message.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "ir/constant.h"
#include "ir/io/atomic_file.h"

namespace thimble {

enum class FileKind : uint8_t { kExecutable, kWeights, kDataset, kCheckpoint };

// "executable", "weights", "dataset" or "checkpoint".
std::string_view Name(FileKind kind);
// The version that this release writes, which is the newest that it reads.
uint32_t FormatVersion(FileKind kind);

inline constexpr int64_t kHeaderBytes = 64;

// What the file's first bytes say that it is. Nothing for any other file, or an unreadable one.
std::optional<FileKind> SniffKind(const ByteSource& file);
std::optional<FileKind> SniffKind(const std::string& path);

struct Container {
  uint32_t version = 0;
  int64_t data_end = 0;  // The data lies between the header and this offset.
  std::string message;
};

// Checks the kind, the version, the file's length, and the checksums of the header and the message.
// It reads no data. Errors name the file.
absl::StatusOr<Container> ReadContainer(const ByteSource& file, FileKind kind);

// Adds the header and the message to a file whose data ends at `data_end`.
absl::Status FinishContainer(AtomicFile& file, FileKind kind, int64_t data_end,
                             std::string_view message);

// An error that says so of the file at `path`, with the reason.
absl::Status Damaged(std::string_view path, std::string_view reason);

}  // namespace thimble
