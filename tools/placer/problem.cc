#include "tools/placer/problem.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "ir/status.h"

namespace thimble {
namespace {

constexpr std::array<std::string_view, 4> kColumns = {"id", "lower", "upper", "size"};
// Keeps the sum of all sizes far from overflow.
constexpr int64_t kMaxNumber = int64_t{1} << 47;

// Takes the next record off `text`, by RFC 4180 with any line ending.
absl::StatusOr<std::vector<std::string>> TakeRecord(std::string_view& text) {
  std::vector<std::string> fields(1);
  bool quoted = false;
  while (!text.empty()) {
    const char c = text.front();
    text.remove_prefix(1);
    if (c == '"' && !(quoted && absl::ConsumePrefix(&text, "\""))) {
      quoted = !quoted;
    } else if (!quoted && c == ',') {
      fields.emplace_back();
    } else if (!quoted && (c == '\n' || c == '\r')) {
      if (c == '\r') absl::ConsumePrefix(&text, "\n");
      break;
    } else {
      fields.back() += c;
    }
  }
  if (quoted) return Invalid("a quotation mark is never closed");
  return fields;
}

absl::Status AddBuffer(const std::vector<std::string>& fields, const std::array<size_t, 4>& places,
                       Problem& problem) {
  if (fields.size() <= std::ranges::max(places)) return Invalid("it has too few fields");
  std::array<int64_t, 4> numbers = {};
  for (size_t i = 1; i < kColumns.size(); ++i) {
    if (!absl::SimpleAtoi(fields[places[i]], &numbers[i]) || numbers[i] < 0 ||
        numbers[i] > kMaxNumber) {
      return Invalid("expected `", kColumns[i], "` from 0 to ", kMaxNumber, ", but got '",
                     fields[places[i]], "'");
    }
  }
  if (numbers[2] < numbers[1]) return Invalid("`upper` is less than `lower`");
  if (problem.buffers.size() == kMaxProblemBuffers) {
    return Invalid("a problem may have at most ", kMaxProblemBuffers, " buffers");
  }
  problem.ids.push_back(fields[places[0]]);
  problem.buffers.push_back({numbers[1], numbers[2], numbers[3]});
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Problem> ParseProblem(std::string_view csv) {
  absl::ConsumePrefix(&csv, "\xEF\xBB\xBF");
  ASSIGN_OR_RETURN(const std::vector<std::string> header, TakeRecord(csv));
  std::array<size_t, 4> places = {};
  for (size_t i = 0; i < kColumns.size(); ++i) {
    const auto found = std::ranges::find(header, kColumns[i], [](const std::string& name) {
      return absl::AsciiStrToLower(absl::StripAsciiWhitespace(name));
    });
    if (found == header.end()) return Invalid("the first row names no column `", kColumns[i], "`");
    places[i] = found - header.begin();
  }
  Problem problem;
  for (int64_t row = 2; !csv.empty(); ++row) {
    const std::string context = absl::StrCat("row ", row);
    ASSIGN_OR_RETURN(const auto fields, WithContext(TakeRecord(csv), context));
    if (fields.size() == 1 && absl::StripAsciiWhitespace(fields[0]).empty()) continue;
    RETURN_IF_ERROR(WithContext(AddBuffer(fields, places, problem), context));
  }
  return problem;
}

std::string FormatSolution(const Problem& problem, std::span<const int64_t> offsets) {
  std::string csv = "id,lower,upper,size,offset\n";
  for (size_t i = 0; i < problem.buffers.size(); ++i) {
    std::string id = problem.ids[i];
    if (id.find_first_of(",\"\r\n") != std::string::npos) {
      id = absl::StrCat("\"", absl::StrReplaceAll(id, {{"\"", "\"\""}}), "\"");
    }
    const Lifetime& buffer = problem.buffers[i];
    absl::StrAppend(&csv, id, ",", buffer.begin, ",", buffer.end, ",", buffer.size, ",", offsets[i],
                    "\n");
  }
  return csv;
}

}  // namespace thimble
