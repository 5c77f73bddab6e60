// The file that remembers which tests are done. Each call locks it, and replaces it atomically.
#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace thimble {

// A build of a framework.
struct TrackedBuild {
  std::string framework;
  std::string channel;
  std::string build_type;
  std::string version;
};

struct TrackedTest {
  TrackedBuild build;
  std::string name;
  std::string fingerprint;  // Stands for all else that its result depends on.
};

// A damaged file is renamed, with a warning, and then counts as empty. One from a later release is
// an error.
absl::StatusOr<bool> IsTestDone(const std::string& path, const TrackedTest& test);

// Keeps every other entry.
absl::Status SetTestDone(const std::string& path, const TrackedTest& test, bool done);

}  // namespace thimble
