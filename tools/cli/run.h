// The `run` command, as far as it needs no compiler. It is all that thimble-run does.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ir/swap_options.h"
#include "thimble/runtime.h"
#include "tools/cli/inputs.h"

namespace thimble {

struct RunRequest {
  std::string model;
  std::optional<std::string> weights;
  bool verify = false;
  InputRequest inputs;
  std::optional<std::string> dataset;
  std::optional<std::string> output;
  std::string device = "cpu";
  int threads = 0;
  std::optional<int64_t> memory_budget;
  std::optional<std::string> spill_dir;
  std::optional<SwapOptions> swap;  // For an ONNX file.
  int repeat = 0;
  // In seconds: untimed runs after the first, and an early end to the repeats.
  double warmup = 0;
  std::optional<double> time_limit;
  // With more than one, the process stops itself before each share of `time_limit`.
  int turns = 1;
  bool profile = false;
  std::optional<std::string> dump;  // The configuration's file.
};

struct RunReport {
  std::string device;
  std::string device_description;  // Empty for the CPU.
  int threads = 0;
  double load_ms = 0;
  double first_run_ms = 0;
  int repeats = 0;
  std::optional<int64_t> items;  // Of a dataset.
  // Of the runs after the first, or of the first if there are none.
  int64_t later_runs = 0;
  double median_ms = 0;
  double min_ms = 0;
  std::vector<double> samples_ms;  // Each of them in order, if there is a time limit.
  int64_t planned_bytes = 0;
  int64_t peak_rss_bytes = 0;
  // With a dataset, they are stacked if they are saved, and otherwise those of the last item.
  std::vector<std::pair<std::string, Tensor>> outputs;
  bool outputs_saved = false;
  std::optional<std::vector<StepProfile>> profile;
  std::vector<HostStep> host_steps;
};

// What the whole process of that run holds. Without --memory-budget, its bytes are 0.
absl::StatusOr<MemoryBudget> BudgetOf(const RunRequest& request);

// For --dump, or else for THIMBLE_DUMP_CONFIG.
absl::StatusOr<std::shared_ptr<Dumper>> OpenDumper(const std::optional<std::string>& config);

// Refuses a --spill-dir that is of no use, and warns of one in memory.
absl::Status CheckSpillDir(const std::optional<std::string>& folder);

struct FirstInputs {
  TensorMap inputs;
  DimValues max_dims;                    // Also for those that vary within the dataset.
  std::optional<DatasetReader> dataset;  // After its first item.
};

absl::StatusOr<FirstInputs> ReadFirstInputs(const RunRequest& request,
                                            absl::Span<const ModelPort> ports);

// Gives the executable for inputs like these, with the dimensions that the second argument bounds.
using MakeExecutable =
    absl::FunctionRef<absl::StatusOr<Executable>(const TensorMap&, const DimValues&)>;

// Gathers the inputs for `ports`, and runs on `device`.
absl::StatusOr<RunReport> RunOn(const std::shared_ptr<const Device>& device,
                                const RunRequest& request, absl::Span<const ModelPort> ports,
                                MakeExecutable make);

// For a `model` that is an exported executable.
absl::StatusOr<RunReport> RunExport(const RunRequest& request);

}  // namespace thimble
