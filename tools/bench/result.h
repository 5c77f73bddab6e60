// What was measured, and its form as a line of JSON. docs/bench.md describes the keys.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace thimble {

struct BenchMachine {
  std::string id;  // The same for the same machine, with the same cores to use.
  std::string cpu;
  int64_t cores = 0;
  int64_t usable_cores = 0;
  std::vector<std::string> instruction_sets;
  int64_t memory_bytes = 0;
  std::string system;
  std::vector<std::string> accelerators;  // Each with its driver's version.
};

// What one process printed, and what was seen of it from outside.
struct ProcessSample {
  double median_ms = 0;
  std::vector<double> samples_ms;
  std::optional<double> load_ms;
  std::optional<double> first_run_ms;
  int64_t peak_rss_bytes = 0;
  std::optional<int64_t> baseline_rss_bytes;  // What it held before it turned to the model.
  std::vector<double> losses;                 // Of a training test.
};

struct BenchMeasurement {
  double median_ms = 0;  // Of `process_medians_ms`.
  // These five are over the timed runs of all processes.
  double p90_ms = 0;
  double mean_ms = 0;
  double stddev_ms = 0;
  double min_ms = 0;
  double max_ms = 0;
  int64_t samples = 0;
  std::vector<double> process_medians_ms;
  double throughput = 0;  // Items a second.
  // Medians over the processes. Start-up is the time to the first result, less one steady run.
  std::optional<double> load_ms;
  std::optional<double> first_result_ms;
  std::optional<double> startup_ms;
  int64_t peak_rss_bytes = 0;
  std::optional<int64_t> added_rss_bytes;  // The peak less the baseline, if one is reported.
};

struct BenchResult {
  std::string time;  // When its run of the harness began, in UTC.
  std::string name;
  std::string label;
  std::string framework;
  std::string adapter;
  std::string version;
  std::string description;
  std::string channel;
  std::string build_type;
  std::string definition;   // A digest of the test's settings and files.
  std::string fingerprint;  // Of those, the framework's build, the machine and the commits.
  std::string device;
  int64_t threads = 0;
  int64_t batch = 0;
  std::optional<int64_t> largest_batch;
  std::map<std::string, std::map<std::string, std::string>> repositories;  // With url and commit.
  BenchMachine machine;
  std::string outputs;          // The file that holds them, relative to the workspace.
  std::string checked_against;  // Empty if there was nothing to compare them with.
  double output_error = 0;
  // A failure has a reason, and no measurement.
  std::string failure;
  BenchMeasurement measurement;
  bool stored = false;  // Whether an earlier run measured it. Not part of the JSON.

  bool ok() const { return failure.empty(); }
};

// Reads the last line that a test's process printed.
absl::StatusOr<ProcessSample> ParseProcessSample(std::string_view line);
// The same for a training test, which lists each step's loss and time.
absl::StatusOr<ProcessSample> ParseTrainingSample(std::string_view line);

// `processes` must not be empty.
BenchMeasurement SummarizeProcesses(const std::vector<ProcessSample>& processes, int64_t batch);

// With no line break.
std::string ToJsonLine(const BenchResult& result);

// Oldest first. Lines that are damaged or of another schema are left out, with a warning.
absl::StatusOr<std::vector<BenchResult>> ReadBenchResults(const std::string& path);

}  // namespace thimble
