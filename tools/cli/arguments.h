// Reads the command line.
#pragma once

#include <string>
#include <variant>

#include "absl/status/statusor.h"
#include "tools/bench/bench.h"
#include "tools/cli/commands.h"
#include "tools/cli/debug.h"
#include "tools/cli/exports.h"
#include "tools/cli/plan.h"
#include "tools/cli/train.h"

namespace thimble {

struct DevicesRequest {};

// For --help and --version.
struct PrintRequest {
  std::string text;
};

struct Arguments {
  std::variant<PrintRequest, RunRequest, CompileRequest, DatasetRequest, TrainRequest, PlanRequest,
               DiffRequest, CheckRequest, InspectRequest, OptRequest, BenchRequest, DevicesRequest>
      request;
  bool json = false;
};

// Opens no file, so every error is one of usage.
absl::StatusOr<Arguments> ParseArguments(int argc, const char* const* argv);

}  // namespace thimble
