// The `diff` and `check` commands, and their reports.
#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "thimble/debug.h"
#include "tools/cli/run.h"

namespace thimble {

struct DiffRequest {
  std::string a;
  std::string b;
  Tolerance tolerance;
  std::optional<std::string> html;
};

struct CheckRequest {
  RunRequest run;  // Its model may be a reproducer's folder.
  Tolerance tolerance;
  std::optional<std::string> reproducer;
  bool no_reproducer = false;
};

// What goes to stdout, also if the comparison has failed.
struct Comparison {
  std::string text;
  std::string json;
  absl::Status verdict;
};

absl::StatusOr<Comparison> DiffCommand(const DiffRequest& request);
absl::StatusOr<Comparison> CheckCommand(const CheckRequest& request);

}  // namespace thimble
