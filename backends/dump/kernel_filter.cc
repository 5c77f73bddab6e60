#include "backends/dump/kernel_filter.h"

#include <algorithm>
#include <regex>
#include <string_view>

#include "absl/strings/strip.h"
#include "ir/quote.h"
#include "ir/status.h"

namespace thimble {
namespace {

// Compiling an expression recurses on its length.
constexpr size_t kMaxPattern = 1000;

#ifdef __GLIBCXX__
// Without backtracking, which takes a stack frame for each character and may take for ever.
constexpr auto kRegexSyntax = std::regex::ECMAScript | std::regex_constants::__polynomial;
#else
constexpr auto kRegexSyntax = std::regex::ECMAScript;
#endif

absl::StatusOr<std::function<bool(const Origin&)>> MatcherOf(const std::string& entry) {
  std::string_view pattern = entry;
  if (!absl::ConsumePrefix(&pattern, "name-regex(")) {
    return [entry](const Origin& node) { return node.name == entry || node.op_type == entry; };
  }
  if (pattern.size() > kMaxPattern) {
    return Invalid("a name-regex may have at most ", kMaxPattern, " bytes");
  }
  if (!absl::ConsumeSuffix(&pattern, ")")) return Invalid(Quote(entry), " lacks its closing ')'");
  try {
    return [regex = std::regex(std::string(pattern), kRegexSyntax)](const Origin& node) {
      return std::regex_search(node.name, regex);
    };
  } catch (const std::regex_error& error) {
    return Invalid(Quote(entry), " is not a valid regular expression: ", error.what());
  }
}

}  // namespace

absl::StatusOr<KernelFilter> KernelFilter::Create(
    const std::optional<std::vector<std::string>>& names) {
  KernelFilter filter;
  filter.accepts_all_ = !names;
  if (!names) return filter;
  for (const std::string& name : *names) {
    ASSIGN_OR_RETURN(auto matches, MatcherOf(name));
    filter.entries_.push_back({name, std::move(matches)});
  }
  return filter;
}

bool KernelFilter::Accepts(absl::Span<const Origin> nodes) {
  bool is_accepted = accepts_all_;
  for (Entry& entry : entries_) {
    if (std::ranges::any_of(nodes, std::cref(entry.matches)))
      is_accepted = entry.has_matched = true;
  }
  return is_accepted;
}

std::vector<std::string> KernelFilter::Unmatched() const {
  std::vector<std::string> unmatched;
  for (const Entry& entry : entries_) {
    if (!entry.has_matched) unmatched.push_back(entry.text);
  }
  return unmatched;
}

}  // namespace thimble
