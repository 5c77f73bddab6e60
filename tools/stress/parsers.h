// Every parser of the project, as a function of bytes for a fuzzer.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"

namespace thimble {

struct FuzzedParser {
  std::string_view name;
  // Gives the parser's error. It aborts if what was accepted is unsound. `folder` is for its files.
  absl::Status (*parse)(std::string_view bytes, const std::string& folder);
};

absl::Span<const FuzzedParser> FuzzedParsers();

// Inputs that the parser of this name accepts. It reads files below the repository's root, which
// must be the current folder.
std::vector<std::string> SeedsFor(std::string_view name, const std::string& folder);

// What the parser of an exported file takes in its place: the length of the data in two bytes, the
// data, and the message. The parser adds a header, so that a checksum stops no mutation.
std::string Unsealed(std::string_view data, std::string_view message);

}  // namespace thimble
