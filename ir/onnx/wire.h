// Takes the tensors' elements out of an ONNX file before Protobuf sees it, which could neither
// hold them cheaply nor parse a message past 2 GB.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "ir/constant.h"

namespace thimble {

// Elements that take no more bytes than this stay in the message.
inline constexpr int64_t kMaxInlinePayload = 1024;

// A tensor whose elements were taken out gains an `external_data` entry with this key. Its value is
// the number of the field that held them, their offset and their length, with spaces between.
inline constexpr std::string_view kSkippedPayloadKey = "thimble.payload";

// What import never reads: documentation, metadata and `value_info`.
enum class Annotations : uint8_t { kDrop, kKeep };

// The serialised ModelProto in `source`, less large payloads. Reads through a small window.
absl::StatusOr<std::string> StripOnnxModel(const ByteSource& source, Annotations annotations);

// What stands on the wire before the `length` bytes of a string or a message.
std::string DelimitedHeader(uint64_t field, int64_t length);

}  // namespace thimble
