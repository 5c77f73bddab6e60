// Numbers of bytes, as people write and read them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace thimble {

// Such as `64MiB`, `64m` (the same), `64MB`, `1.5GiB` or `4096`, in any letter case, from 1 byte to
// 2^60.
std::optional<int64_t> ParseBytes(std::string_view text);

// Such as `64.0 MiB`.
std::string Bytes(int64_t bytes);
// Such as `67108864 bytes (64.0 MiB)`.
std::string ExactBytes(int64_t bytes);

}  // namespace thimble
