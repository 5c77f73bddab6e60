// Amounts, for people.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace thimble {

inline std::string Bytes(int64_t bytes) {
  if (bytes < 1024) return absl::StrCat(bytes, " bytes");
  const auto kibibytes = static_cast<double>(bytes) / 1024;
  if (kibibytes < 1024) return absl::StrFormat("%.1f KiB", kibibytes);
  return absl::StrFormat("%.1f MiB", kibibytes / 1024);
}

inline std::string Count(int64_t count, std::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

}  // namespace thimble
