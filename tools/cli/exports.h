// The commands that write and describe exported files, and their reports.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/dim.h"
#include "ir/swap_options.h"

namespace thimble {

struct CompileRequest {
  std::string model;
  std::optional<std::string> executable_dir;
  std::optional<std::string> weights_dir;
  std::optional<std::string> for_executable;
  std::string target = "cpu";
  DimValues dims;
  DimValues max_dims;
  std::optional<int64_t> memory_budget;
  int threads = 0;
  std::optional<SwapOptions> swap;
  std::map<std::string, std::string> state;  // The output of each state input.
};

struct DatasetRequest {
  std::string model;
  std::optional<std::string> inputs;
  std::optional<std::string> labels;
  int64_t count = 0;
  std::optional<std::string> output;
  std::optional<std::string> metadata;
};

// Refuses an `output` that would replace a file which holds weights of the ONNX file `model`.
absl::Status CheckWeightsSurvive(const std::optional<std::string>& output,
                                 const std::string& model);

struct FilesReport {
  std::vector<std::string> files;
};

absl::StatusOr<FilesReport> CompileCommand(const CompileRequest& request);
absl::StatusOr<FilesReport> DatasetCommand(const DatasetRequest& request);

std::string ToText(const FilesReport& report);
std::string ToJson(const FilesReport& report);

// The kinds of file have little in common, so this holds both finished forms.
struct ExportReport {
  std::string text;
  std::string json;
};

// `dims` go into the count of FLOPs. With `verify` it reads all data: for an executable, that of
// `weights`, or of the weights beside it if there are any.
absl::StatusOr<ExportReport> InspectExport(const std::string& path, const DimValues& dims,
                                           bool verify, const std::optional<std::string>& weights);

inline std::string ToText(const ExportReport& report) { return report.text; }
inline std::string ToJson(const ExportReport& report) { return report.json; }

}  // namespace thimble
