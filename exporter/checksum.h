// The checksum of every exported file. It finds accidents; it does not stop a forger.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ir/constant.h"
#include "ir/tensor.h"

namespace thimble {

// XXH3, of 64 bits.
uint64_t Checksum(std::string_view bytes, uint64_t seed = 0);
// The same for all that `produce` passes to its argument.
using ChecksumInput = absl::FunctionRef<void(absl::Span<const std::byte>)>;
absl::StatusOr<uint64_t> ChecksumPieces(absl::FunctionRef<absl::Status(ChecksumInput)> produce);
// The same for a range of `source`, which it reads in small pieces.
absl::StatusOr<uint64_t> Checksum(const ByteSource& source, int64_t offset, int64_t bytes);

// Sixteen digits.
std::string ToHex(uint64_t checksum);

inline std::string_view BytesOf(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data()), static_cast<size_t>(tensor.byte_size())};
}

}  // namespace thimble
