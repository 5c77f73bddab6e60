// The commands. Each takes what the user asked for, and gives a report for text.h or json.h.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/onnx/import.h"
#include "thimble/runtime.h"
#include "tools/cli/inputs.h"

namespace thimble {

struct RunRequest {
  std::string model;
  InputRequest inputs;
  std::optional<std::string> output;
  std::string device = "cpu";
  int threads = 0;
  int repeat = 0;
  bool profile = false;
};

struct RunReport {
  std::string device;
  int threads = 0;
  double load_ms = 0;
  double first_run_ms = 0;
  int repeats = 0;
  // Of the repeats, or of the first run if there are none.
  double median_ms = 0;
  double min_ms = 0;
  int64_t planned_bytes = 0;
  int64_t peak_rss_bytes = 0;
  std::vector<std::pair<std::string, Tensor>> outputs;
  bool outputs_saved = false;
  std::optional<std::vector<StepProfile>> profile;
};

absl::StatusOr<RunReport> RunCommand(const RunRequest& request);

struct InspectRequest {
  std::string model;
  DimValues dims;
};

struct InspectReport {
  OnnxModelInfo info;
  // For one run, or else why the model does not import.
  absl::StatusOr<Dim> flops;
};

absl::StatusOr<InspectReport> InspectCommand(const InspectRequest& request);

struct OptRequest {
  std::string file;
  DimValues dims;
  std::vector<std::string> passes;
  int stop_after = std::numeric_limits<int>::max();
};

struct OptReport {
  std::string ir;
};

absl::StatusOr<OptReport> OptCommand(const OptRequest& request);

struct DevicesReport {
  std::vector<DeviceInfo> devices;
};

}  // namespace thimble
