// Dim::Parse: recursive descent over sums, products and calls.
#include <charconv>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "ir/dim.h"
#include "ir/quote.h"
#include "ir/status.h"

namespace thimble {
namespace {

constexpr int kMaxNesting = 64;

bool Consume(std::string_view& text, std::string_view token) {
  std::string_view rest = absl::StripLeadingAsciiWhitespace(text);
  if (!absl::ConsumePrefix(&rest, token)) return false;
  text = rest;
  return true;
}

absl::StatusOr<Dim> ParseSum(std::string_view& text, int depth);

absl::StatusOr<Dim> ParseFactor(std::string_view& text, int depth) {
  if (depth > kMaxNesting) return Invalid("a size nests more than ", kMaxNesting, " deep");
  text = absl::StripLeadingAsciiWhitespace(text);
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error == std::errc::result_out_of_range) return Invalid("a size does not fit in 64 bits");
  if (error == std::errc()) {
    text.remove_prefix(end - text.data());
    return Dim(number);
  }
  if (Consume(text, "-")) {
    ASSIGN_OR_RETURN(const Dim operand, ParseFactor(text, depth + 1));
    return -operand;
  }
  ASSIGN_OR_RETURN(const std::string name, WithContext(ConsumeName(text), "in a size"));
  if (!absl::ConsumePrefix(&text, "(")) return Dim::Symbol(name);
  ASSIGN_OR_RETURN(const Dim a, ParseSum(text, depth + 1));
  if (!Consume(text, ",")) return Invalid("expected ',' in ", name, "(...)");
  ASSIGN_OR_RETURN(const Dim b, ParseSum(text, depth + 1));
  if (!Consume(text, ")")) return Invalid("expected ')' to close ", name, "(...)");
  if (name == "floordiv") return FloorDiv(a, b);
  if (name == "min") return Min(a, b);
  if (name == "max") return Max(a, b);
  return Invalid("unknown function '", name, "' in a size; expected floordiv, min or max");
}

absl::StatusOr<Dim> ParseSum(std::string_view& text, int depth) {
  Dim sum;
  Dim product = 1;
  while (true) {
    ASSIGN_OR_RETURN(const Dim factor, ParseFactor(text, depth));
    product = product * factor;
    if (Consume(text, "*")) continue;
    sum = sum + product;
    if (Consume(text, "+")) {
      product = 1;
    } else if (Consume(text, "-")) {
      product = -1;
    } else {
      return sum;
    }
  }
}

}  // namespace

absl::StatusOr<Dim> Dim::Parse(std::string_view& text) { return ParseSum(text, 0); }

}  // namespace thimble
