#include "exporter/checksum.h"

#include <algorithm>
#include <vector>

#include "ir/status.h"

// Saves the runtime a shared library.
#define XXH_INLINE_ALL
#include "xxhash.h"

namespace thimble {

uint64_t Checksum(std::string_view bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

absl::StatusOr<uint64_t> ChecksumPieces(absl::FunctionRef<absl::Status(ChecksumInput)> produce) {
  XXH3_state_t state = {};
  XXH3_64bits_reset(&state);
  RETURN_IF_ERROR(produce([&](absl::Span<const std::byte> piece) {
    XXH3_64bits_update(&state, piece.data(), piece.size());
  }));
  return XXH3_64bits_digest(&state);
}

absl::StatusOr<uint64_t> Checksum(const ByteSource& source, int64_t offset, int64_t bytes) {
  constexpr int64_t kPieceBytes = 256 << 10;  // Stays in the cache between reading and hashing.
  std::vector<std::byte> buffer(std::min(bytes, kPieceBytes));
  return ChecksumPieces([&](ChecksumInput add) {
    for (int64_t done = 0; done < bytes; done += kPieceBytes) {
      const auto piece = absl::MakeSpan(buffer).subspan(0, bytes - done);
      RETURN_IF_ERROR(source.Read(offset + done, piece));
      add(piece);
    }
    return absl::OkStatus();
  });
}

std::string ToHex(uint64_t checksum) { return absl::StrCat(absl::Hex(checksum, absl::kZeroPad16)); }

}  // namespace thimble
