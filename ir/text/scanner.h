// The tokens and small phrases of the text form.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "ir/shape.h"

namespace thimble::text {

// In the order of Role.
inline constexpr std::array<std::string_view, 3> kRoleNames = {"forward", "gradient", "update"};

// The first error sticks: from then on the text seems to have ended, and reads give defaults. Every
// read skips white space and comments first.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_(text), rest_(text) {}

  bool ok() const { return status_.ok(); }
  const absl::Status& status() const { return status_; }

  // Where the next token starts.
  size_t Position();
  void Fail(size_t position, const absl::Status& error);
  // Fails at the next token, and quotes it.
  void FailExpecting(std::string_view what);

  bool AtEnd() { return Position() == text_.size(); }
  // The next run of letters, digits and `_.+-`: a keyword or a number. It may be empty.
  std::string_view PeekWord();
  std::string_view Word();
  // `token` is a whole word, or punctuation.
  bool Peek(std::string_view token);
  bool Accept(std::string_view token);
  void Expect(std::string_view token);
  // Reads `open`, items with commas between them, and `close`.
  void List(std::string_view open, std::string_view close, absl::FunctionRef<void()> read_item);

  // An identifier or a quoted string.
  std::string Name();
  int64_t Integer();
  Ints Integers();
  Dim Size();
  Shape Sizes();
  DType ElementType();
  TensorType Type();

 private:
  std::string_view text_;
  std::string_view rest_;
  absl::Status status_;
};

}  // namespace thimble::text
