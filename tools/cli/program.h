// What the `main` of each of our programs does around its own work.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace thimble {

// Gives what goes to stdout.
using Work = std::function<absl::StatusOr<std::string>()>;

// For work that has something to show although it fails.
absl::Status PrintToStdout(std::string_view text);

// Does the work that `parse` gives, in the folder where the user stands. Returns the exit status: 2
// if parsing fails, and 1 if the work does. Messages start with `name`.
int RunProgram(std::string_view name, absl::FunctionRef<absl::StatusOr<Work>()> parse);

}  // namespace thimble
