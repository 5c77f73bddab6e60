#include "ir/text/scanner.h"

#include <algorithm>
#include <charconv>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "ir/quote.h"
#include "ir/status.h"

namespace thimble::text {
namespace {

bool IsWordCharacter(char c) {
  return absl::ascii_isalnum(c) || c == '_' || c == '.' || c == '+' || c == '-';
}

}  // namespace

size_t Scanner::Position() {
  rest_ = absl::StripLeadingAsciiWhitespace(rest_);
  while (rest_.starts_with('#')) {
    rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
  }
  return text_.size() - rest_.size();
}

void Scanner::Fail(size_t position, const absl::Status& error) {
  if (!ok() || error.ok()) return;
  const std::string_view before = text_.substr(0, position);
  const size_t line_start = before.rfind('\n') + 1;  // npos wraps to 0.
  status_ = WithContext(
      error, absl::StrCat(std::ranges::count(before, '\n') + 1, ":", position - line_start + 1));
  rest_ = {};
}

void Scanner::FailExpecting(std::string_view what) {
  constexpr size_t kLongestQuote = 40;
  const size_t length = std::clamp<size_t>(PeekWord().size(), 1, kLongestQuote);
  const std::string found =
      AtEnd() ? "the end" : absl::StrCat("'", absl::CEscape(rest_.substr(0, length)), "'");
  Fail(Position(), Invalid("expected ", what, ", but found ", found));
}

std::string_view Scanner::PeekWord() {
  Position();
  return rest_.substr(0, std::ranges::find_if_not(rest_, IsWordCharacter) - rest_.begin());
}

std::string_view Scanner::Word() {
  const std::string_view word = PeekWord();
  rest_.remove_prefix(word.size());
  return word;
}

bool Scanner::Peek(std::string_view token) {
  Position();
  return IsWordCharacter(token[0]) ? PeekWord() == token : rest_.starts_with(token);
}

bool Scanner::Accept(std::string_view token) {
  if (!Peek(token)) return false;
  rest_.remove_prefix(token.size());
  return true;
}

void Scanner::Expect(std::string_view token) {
  if (!Accept(token)) FailExpecting(absl::StrCat("'", token, "'"));
}

void Scanner::List(std::string_view open, std::string_view close,
                   absl::FunctionRef<void()> read_item) {
  Expect(open);
  if (!ok() || Accept(close)) return;
  do {
    read_item();
  } while (Accept(","));
  if (!Accept(close)) FailExpecting(absl::StrCat("',' or '", close, "'"));
}

std::string Scanner::Name() {
  const size_t start = Position();
  absl::StatusOr<std::string> name = ConsumeName(rest_);
  Fail(start, name.status());
  return std::move(name).value_or("");
}

int64_t Scanner::Integer() {
  const std::string_view word = PeekWord();
  int64_t value = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  if (error != std::errc() || end != word.data() + word.size()) FailExpecting("a 64-bit integer");
  Word();
  return value;
}

Ints Scanner::Integers() {
  Ints values;
  List("[", "]", [&] { values.push_back(Integer()); });
  return values;
}

Dim Scanner::Size() {
  const size_t start = Position();
  const absl::StatusOr<Dim> size = Dim::Parse(rest_);
  Fail(start, size.status());
  return size.value_or(0);
}

Shape Scanner::Sizes() {
  Shape sizes;
  List("[", "]", [&] { sizes.push_back(Size()); });
  return sizes;
}

DType Scanner::ElementType() {
  const std::optional<DType> dtype = ParseDType(PeekWord());
  if (!dtype) FailExpecting("an element type, such as f32");
  Word();
  return dtype.value_or(DType::kF32);
}

TensorType Scanner::Type() {
  const size_t start = Position();
  TensorType type = {ElementType(), Sizes()};
  Fail(start, CheckShape(type.shape));
  return type;
}

}  // namespace thimble::text
