// How users' names are written in, and read from, our text forms.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace thimble {

// `name` in double quotes with C escapes. UTF-8 stays readable.
std::string Quote(std::string_view name);
// `name` itself if it matches [A-Za-z_][A-Za-z0-9_]*, else Quote(name).
std::string QuoteUnlessIdentifier(std::string_view name);
// Reads an identifier or a quoted name from the front of `text`, and removes it.
absl::StatusOr<std::string> ConsumeName(std::string_view& text);

// For the text of an element, or the value of an attribute.
std::string EscapeHtml(std::string_view text);

}  // namespace thimble
