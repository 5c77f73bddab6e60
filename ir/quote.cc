#include "ir/quote.h"

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "ir/status.h"

namespace thimble {
namespace {

size_t IdentifierLength(std::string_view text) {
  if (text.empty() || absl::ascii_isdigit(text[0])) return 0;
  size_t length = 0;
  while (length < text.size() && (absl::ascii_isalnum(text[length]) || text[length] == '_')) {
    ++length;
  }
  return length;
}

}  // namespace

std::string Quote(std::string_view name) {
  const std::string escaped = absl::StrReplaceAll(absl::Utf8SafeCEscape(name), {{"\\'", "'"}});
  return absl::StrCat("\"", escaped, "\"");
}

std::string QuoteUnlessIdentifier(std::string_view name) {
  return !name.empty() && IdentifierLength(name) == name.size() ? std::string(name) : Quote(name);
}

std::string EscapeHtml(std::string_view text) {
  return absl::StrReplaceAll(
      text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

absl::StatusOr<std::string> ConsumeName(std::string_view& text) {
  if (const size_t length = IdentifierLength(text); length > 0) {
    std::string name(text.substr(0, length));
    text.remove_prefix(length);
    return name;
  }
  if (!text.starts_with('"')) return Invalid("expected a name");
  size_t end = 1;
  while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
  if (end >= text.size()) return Invalid("a quoted name has no closing quote");
  std::string name;
  std::string error;
  if (!absl::CUnescape(text.substr(1, end - 1), &name, &error)) return Invalid(error);
  text.remove_prefix(end + 1);
  return name;
}

}  // namespace thimble
