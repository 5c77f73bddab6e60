#include "ir/onnx/wire.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <limits>

#include "ir/status.h"

namespace thimble {
namespace {

enum class Message : uint8_t { kModel, kGraph, kNode, kAttribute, kFunction, kTensor, kDropped };

struct Route {
  Message parent;
  uint64_t field;
  Message child;
};

// The fields that can lead to a tensor, and those to drop. Every other field is copied.
constexpr auto kRoutes = std::to_array<Route>({
    {Message::kModel, 7, Message::kGraph},          // graph
    {Message::kModel, 25, Message::kFunction},      // functions
    {Message::kModel, 6, Message::kDropped},        // doc_string
    {Message::kModel, 14, Message::kDropped},       // metadata_props
    {Message::kModel, 20, Message::kDropped},       // training_info
    {Message::kGraph, 1, Message::kNode},           // node
    {Message::kGraph, 5, Message::kTensor},         // initializer
    {Message::kGraph, 10, Message::kDropped},       // doc_string
    {Message::kGraph, 13, Message::kDropped},       // value_info
    {Message::kGraph, 16, Message::kDropped},       // metadata_props
    {Message::kNode, 5, Message::kAttribute},       // attribute
    {Message::kNode, 6, Message::kDropped},         // doc_string
    {Message::kNode, 9, Message::kDropped},         // metadata_props
    {Message::kAttribute, 5, Message::kTensor},     // t
    {Message::kAttribute, 6, Message::kGraph},      // g
    {Message::kAttribute, 10, Message::kTensor},    // tensors
    {Message::kAttribute, 11, Message::kGraph},     // graphs
    {Message::kFunction, 7, Message::kNode},        // node
    {Message::kFunction, 11, Message::kAttribute},  // attribute_proto
    {Message::kFunction, 12, Message::kDropped},    // value_info
});

constexpr uint64_t kVarint = 0;
constexpr uint64_t kFixed64 = 1;
constexpr uint64_t kDelimited = 2;
constexpr uint64_t kFixed32 = 5;

constexpr uint64_t kExternalDataField = 13;
// Protobuf's own limits.
constexpr int kMaxDepth = 100;
constexpr int64_t kMaxMessageBytes = std::numeric_limits<int32_t>::max();

// float_data, raw_data and double_data, whose bytes are the dense little-endian elements.
bool IsDensePayload(uint64_t field) { return field == 4 || field == 9 || field == 10; }

void AppendVarint(uint64_t value, std::string& out) {
  for (; value >= 0x80; value >>= 7) out.push_back(static_cast<char>(value | 0x80));
  out.push_back(static_cast<char>(value));
}

void AppendDelimited(uint64_t field, std::string_view body, std::string& out) {
  absl::StrAppend(&out, DelimitedHeader(field, std::ssize(body)), body);
}

class Stripper {
 public:
  Stripper(const ByteSource& source, Annotations annotations)
      : source_(source), annotations_(annotations) {}

  absl::StatusOr<std::string> Strip(Message message, int64_t begin, int64_t end, int depth) {
    if (depth > kMaxDepth) return Invalid("its messages nest more than ", kMaxDepth, " deep");
    // Elements that come in several pieces are no range of the file.
    bool skip_payload = false;
    if (message == Message::kTensor) {
      ASSIGN_OR_RETURN(skip_payload, HasOnePayload(begin, end));
    }
    std::string out;
    for (int64_t at = begin; at < end;) {
      ASSIGN_OR_RETURN(const Field field, ReadField(at, end));
      const auto* route = std::ranges::find_if(kRoutes, [&](const Route& candidate) {
        return candidate.parent == message && candidate.field == field.number;
      });
      const int64_t length = field.end - field.body;
      if (skip_payload && IsDensePayload(field.number) && length > kMaxInlinePayload) {
        std::string entry;
        AppendDelimited(1, kSkippedPayloadKey, entry);
        AppendDelimited(2, absl::StrCat(field.number, " ", field.body, " ", length), entry);
        AppendDelimited(kExternalDataField, entry, out);
      } else if (route == kRoutes.end() || !field.delimited ||
                 (route->child == Message::kDropped && annotations_ == Annotations::kKeep)) {
        RETURN_IF_ERROR(Copy(at, field.end, out));
      } else if (route->child != Message::kDropped) {
        ASSIGN_OR_RETURN(const std::string child,
                         Strip(route->child, field.body, field.end, depth + 1));
        AppendDelimited(field.number, child, out);
      }
      at = field.end;
    }
    return out;
  }

 private:
  struct Field {
    uint64_t number;
    bool delimited;
    int64_t body;
    int64_t end;
  };

  // Each skipped payload costs one refill, so a larger window would mostly read weights.
  static constexpr int64_t kWindowBytes = 16 << 10;

  // Makes the window hold the byte at `at`, and returns the bytes from there on.
  absl::StatusOr<std::string_view> Peek(int64_t at) {
    if (at < window_start_ || at >= window_start_ + std::ssize(window_)) {
      window_.resize(std::min(kWindowBytes, source_.size() - at));
      window_start_ = at;
      RETURN_IF_ERROR(
          source_.Read(at, {reinterpret_cast<std::byte*>(window_.data()), window_.size()}));
    }
    return std::string_view(window_).substr(at - window_start_);
  }

  absl::Status Copy(int64_t begin, int64_t end, std::string& out) {
    copied_ += end - begin;
    if (copied_ > kMaxMessageBytes) {
      return Unsupported("it holds more than 2 GB besides raw_data, float_data and double_data");
    }
    while (begin < end) {
      ASSIGN_OR_RETURN(std::string_view bytes, Peek(begin));
      bytes = bytes.substr(0, end - begin);
      out.append(bytes);
      begin += std::ssize(bytes);
    }
    return absl::OkStatus();
  }

  static absl::Status Malformed(int64_t at) { return Invalid("byte ", at, " is malformed"); }

  absl::Status Overrun(int64_t at, int64_t end) const {
    if (end < source_.size()) return Malformed(at);
    return Invalid("the field at byte ", at, " runs past the end of the file at byte ", end,
                   ", as if the file were cut short");
  }

  absl::StatusOr<uint64_t> ReadVarint(int64_t& at, int64_t end) {
    const int64_t begin = at;
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      if (at >= end) return Overrun(begin, end);
      ASSIGN_OR_RETURN(const std::string_view bytes, Peek(at++));
      const auto byte = static_cast<uint8_t>(bytes[0]);
      value |= uint64_t{byte & 0x7Fu} << shift;
      if (byte < 0x80) return value;
    }
    return Malformed(begin);
  }

  absl::StatusOr<Field> ReadField(int64_t begin, int64_t end) {
    int64_t at = begin;
    ASSIGN_OR_RETURN(const uint64_t tag, ReadVarint(at, end));
    const uint64_t type = tag & 7;
    if (tag >> 3 == 0 || tag >> 32 != 0) return Malformed(begin);
    uint64_t length = 0;
    if (type == kVarint) {
      RETURN_IF_ERROR(ReadVarint(at, end).status());
    } else if (type == kDelimited) {
      ASSIGN_OR_RETURN(length, ReadVarint(at, end));
    } else if (type == kFixed32 || type == kFixed64) {
      length = type == kFixed32 ? 4 : 8;
    } else {
      return Malformed(begin);
    }
    if (length > static_cast<uint64_t>(end - at)) return Overrun(begin, end);
    return Field{tag >> 3, type == kDelimited, at, at + static_cast<int64_t>(length)};
  }

  absl::StatusOr<bool> HasOnePayload(int64_t begin, int64_t end) {
    int payloads = 0;
    for (int64_t at = begin; at < end && payloads < 2;) {
      ASSIGN_OR_RETURN(const Field field, ReadField(at, end));
      if (IsDensePayload(field.number)) ++payloads;
      at = field.end;
    }
    return payloads == 1;
  }

  const ByteSource& source_;
  Annotations annotations_;
  std::string window_;
  int64_t window_start_ = 0;
  int64_t copied_ = 0;
};

}  // namespace

absl::StatusOr<std::string> StripOnnxModel(const ByteSource& source, Annotations annotations) {
  return Stripper(source, annotations).Strip(Message::kModel, 0, source.size(), 0);
}

std::string DelimitedHeader(uint64_t field, int64_t length) {
  std::string header;
  AppendVarint(field << 3 | kDelimited, header);
  AppendVarint(length, header);
  return header;
}

}  // namespace thimble
