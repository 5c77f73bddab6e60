// Tells the files that people mistake for the one that they need.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "ir/constant.h"

namespace thimble {

enum class WantedFile : uint8_t { kModel, kArrays, kOther };

// What the first bytes say that the file is, such as "a gzip archive; unpack it". Nothing unless
// there is a known way from it to what is `wanted`.
std::optional<std::string> GuessFileKind(const ByteSource& source, WantedFile wanted);

}  // namespace thimble
