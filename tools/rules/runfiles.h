// What the headers that thimble_model makes rest on.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "thimble/runtime.h"  // IWYU pragma: export

namespace thimble {

// Executable::Load for a file of this program's runfiles, whatever the working folder. `runfile`
// starts with the canonical name of a repository.
absl::StatusOr<Executable> LoadFromRunfiles(const std::string& runfile, const LoadOptions& options);

}  // namespace thimble
