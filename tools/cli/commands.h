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
#include "tools/cli/run.h"

namespace thimble {

absl::StatusOr<RunReport> RunCommand(const RunRequest& request);

struct InspectRequest {
  std::string model;
  DimValues dims;
  // For an exported file.
  bool verify = false;
  std::optional<std::string> weights;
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
  std::string advice;  // What to install, if there is no OpenCL device.
};

absl::StatusOr<DevicesReport> DevicesCommand();

}  // namespace thimble
