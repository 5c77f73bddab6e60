// Hashes that tell whether something has changed. They are no defence against forgery.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace thimble {

// Sixteen hex digits, which depend on where the parts divide.
std::string DigestOfParts(const std::vector<std::string>& parts);

// The digest of a file's contents, with the external data of an ONNX file, or of a whole folder.
absl::StatusOr<std::string> DigestOfPath(const std::string& path);

}  // namespace thimble
