#include "tools/api/train/group.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "ir/status.h"

namespace thimble {
namespace {

constexpr size_t kBroadcastBytes = 1 << 20;

template <typename Container>
absl::Span<std::byte> BytesOf(Container& values) {
  return {reinterpret_cast<std::byte*>(values.data()), values.size() * sizeof(values[0])};
}

}  // namespace

absl::Status Group::Sum(DType dtype, void* data, int64_t count) const {
  if (size() == 1) return absl::OkStatus();
  ASSIGN_OR_RETURN(const auto ticket, communicator_->StartSum(dtype, data, count));
  return communicator_->Wait(ticket);
}

// Adding zeros to integers keeps every bit, which adding them to floats would not.
absl::Status Group::Broadcast(absl::Span<std::byte> bytes, int from) const {
  if (size() == 1) return absl::OkStatus();
  std::vector<int64_t> words;
  for (size_t at = 0; at < bytes.size(); at += kBroadcastBytes) {
    const absl::Span<std::byte> piece = bytes.subspan(at, kBroadcastBytes);
    words.assign((piece.size() + 7) / 8, 0);
    if (rank() == from) std::memcpy(words.data(), piece.data(), piece.size());
    RETURN_IF_ERROR(Sum(absl::MakeSpan(words)));
    std::memcpy(piece.data(), words.data(), piece.size());
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> Group::AgreeOn(const absl::Status& own, bool vote) const {
  if (size() == 1) return own.ok() ? absl::StatusOr<bool>(vote) : own;
  // The votes, and then for each process its status's code and the length of its message.
  std::vector<int64_t> words(1 + 2 * size());
  words[0] = vote;
  words[1 + 2 * rank()] = own.raw_code();
  words[2 + 2 * rank()] = std::ssize(own.message());
  RETURN_IF_ERROR(Sum(absl::MakeSpan(words)));
  for (int process = 0; process < size(); ++process) {
    const auto code = static_cast<absl::StatusCode>(words[1 + 2 * process]);
    if (code == absl::StatusCode::kOk) continue;
    std::string message(own.message());
    message.resize(words[2 + 2 * process]);
    RETURN_IF_ERROR(Broadcast(BytesOf(message), process));
    if (process != 0) message = absl::StrCat("process ", process, ": ", message);
    return absl::Status(is_leader() ? code : absl::StatusCode::kAborted, message);
  }
  return words[0] > 0;
}

absl::Status Group::CheckSame(absl::Span<const uint64_t> values, std::string_view what) const {
  std::vector<uint64_t> leaders(values.begin(), values.end());
  RETURN_IF_ERROR(Broadcast(BytesOf(leaders)));
  if (std::ranges::equal(leaders, values)) return Agree(absl::OkStatus());
  return Agree(Invalid("differs from process 0 in ", what));
}

}  // namespace thimble
