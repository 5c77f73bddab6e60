#include "tools/cli/exports.h"

#include <filesystem>

#include "absl/strings/str_join.h"
#include "exporter/paths.h"
#include "ir/io/npz.h"
#include "ir/onnx/external_files.h"
#include "ir/status.h"
#include "thimble/compiler.h"
#include "tools/cli/inputs.h"

namespace thimble {
namespace {

absl::StatusOr<Model> LoadOnnx(const std::string& path) {
  absl::StatusOr<Model> model = Model::Load(path);
  if (model.ok() || !IsExport(path)) return model;
  return Invalid(path, ": is a folder or an exported file, but an ONNX file was expected");
}

}  // namespace

absl::Status CheckWeightsSurvive(const std::optional<std::string>& output,
                                 const std::string& model) {
  if (std::error_code ignored; !output || !std::filesystem::exists(*output, ignored)) {
    return absl::OkStatus();
  }
  for (const std::string& file : ExternalFiles(model)) {
    RETURN_IF_ERROR(CheckOutputIsNoSource(*output, {file}));
  }
  return absl::OkStatus();
}

absl::StatusOr<FilesReport> CompileCommand(const CompileRequest& request) {
  ASSIGN_OR_RETURN(const auto device, OfflineDevice(request.target));
  ASSIGN_OR_RETURN(const Model plain, LoadOnnx(request.model));
  ASSIGN_OR_RETURN(const Model model, plain.WithState(request.state));
  const std::string weights_dir = request.weights_dir.value_or("");
  CompileOptions options = {device, request.dims, request.max_dims};
  options.swap = request.swap;
  if (request.memory_budget)
    options.memory_budget = {*request.memory_budget, request.threads, true};
  FilesReport report;
  ASSIGN_OR_RETURN(report.files, request.for_executable
                                     ? ExportWeightsFor(model, *request.for_executable, weights_dir)
                                     : CompileAndExport(model, request.executable_dir.value_or(""),
                                                        weights_dir, options));
  return report;
}

absl::StatusOr<FilesReport> DatasetCommand(const DatasetRequest& request) {
  const std::string output = request.output.value_or("");
  RETURN_IF_ERROR(CheckOutputIsNoSource(output, {request.model, request.inputs, request.metadata}));
  RETURN_IF_ERROR(CheckWeightsSurvive(output, request.model));
  ASSIGN_OR_RETURN(const Model model, LoadOnnx(request.model));
  ASSIGN_OR_RETURN(auto inputs, StreamNpz(request.inputs.value_or(""), request.count));
  ItemSources labels;
  if (request.labels && !labels.insert(inputs.extract(*request.labels)).inserted) {
    return Invalid(*request.inputs, ": there is no array '", *request.labels, "'");
  }
  RETURN_IF_ERROR(ExportDataset(model, inputs, request.count, output, request.metadata, labels));
  return FilesReport{{output}};
}

std::string ToText(const FilesReport& report) { return absl::StrJoin(report.files, "\n") + "\n"; }

}  // namespace thimble
