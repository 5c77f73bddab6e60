#include "ir/io/byte_count.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace thimble {

std::optional<int64_t> ParseBytes(std::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  const size_t end = std::min(text.find_first_not_of("0123456789."), text.size());
  const std::string unit = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text.substr(end)));
  double bytes = 0;
  if (!absl::SimpleAtod(text.substr(0, end), &bytes)) return std::nullopt;
  if (!unit.empty() && unit != "b") {
    const size_t power = std::string_view("kmgt").find(unit.front());
    const std::string_view rest = std::string_view(unit).substr(1);
    if (power == std::string_view::npos || (!rest.empty() && rest != "ib" && rest != "b")) {
      return std::nullopt;
    }
    for (size_t i = 0; i <= power; ++i) bytes *= rest == "b" ? 1000 : 1024;
  }
  if (bytes < 1 || bytes > 0x1p60) return std::nullopt;
  return static_cast<int64_t>(bytes);
}

std::string Bytes(int64_t bytes) {
  if (bytes < 1024) return absl::StrCat(bytes, " bytes");
  const auto kibibytes = static_cast<double>(bytes) / 1024;
  if (kibibytes < 1024) return absl::StrFormat("%.1f KiB", kibibytes);
  return absl::StrFormat("%.1f MiB", kibibytes / 1024);
}

std::string ExactBytes(int64_t bytes) {
  return bytes < 1024 ? Bytes(bytes) : absl::StrCat(bytes, " bytes (", Bytes(bytes), ")");
}

}  // namespace thimble
