// A graph with its weights and inputs, as a folder that needs nothing else. docs/debugging.md has
// the format.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "tools/api/debug/segment.h"

namespace thimble {

// Writes into `folder` or, if that holds anything, into FOLDER-2 and so on. Gives the one it took.
// A failure leaves no file.
absl::StatusOr<std::string> WriteReproducer(Problem problem, const std::string& folder);

absl::StatusOr<Problem> ReadReproducer(const std::string& folder);

}  // namespace thimble
