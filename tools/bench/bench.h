// `thimble bench`: runs a configuration's tests, records them and reports. See docs/bench.md.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "absl/status/statusor.h"

namespace thimble {

struct BenchRequest {
  std::string config;
  std::string workspace;
  std::optional<std::string> framework;
  bool force = false;
  std::optional<std::string> baseline;  // A file of results, or a workspace.
  std::map<std::string, std::string> variables;
  bool dry_run = false;  // Only lists the tests.
};

struct BenchReport {
  std::string text;
  std::string json;
  // Not OK if a test, a repository or the upload failed, or a test has slowed down.
  absl::Status verdict;
};

// An error means that there is no report. The running binary must be `thimble`.
absl::StatusOr<BenchReport> BenchCommand(const BenchRequest& request);

}  // namespace thimble
