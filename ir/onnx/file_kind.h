// Recognises the files that people mistake for ONNX models.
#pragma once

#include <optional>
#include <string_view>

#include "ir/constant.h"

namespace thimble {

// What `source` is by its first bytes, and what to do about it: such as "a zip archive; unpack it".
std::optional<std::string_view> GuessFileKind(const ByteSource& source);

}  // namespace thimble
