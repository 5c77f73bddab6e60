#include "exporter/paths.h"
#include "ir/status.h"
#include "thimble/compiler.h"
#include "tools/cli/commands.h"
#include "tools/cli/exports.h"

namespace thimble {

absl::StatusOr<RunReport> RunCommand(const RunRequest& request) {
  if (IsExport(request.model)) return RunExport(request);
  ASSIGN_OR_RETURN(const auto device, OpenDevice(request.device));
  ASSIGN_OR_RETURN(const Model model, Model::Load(request.model));
  if (request.weights || request.verify) {
    return Invalid(request.model,
                   ": is an ONNX file, but --weights and --verify are for an exported executable");
  }
  RETURN_IF_ERROR(CheckWeightsSurvive(request.output, request.model));
  CompileOptions options = {device, request.inputs.dims};
  options.spill_dir = request.spill_dir.value_or("");
  options.swap = request.swap;
  options.threads = request.threads;
  if (request.memory_budget) {
    ASSIGN_OR_RETURN(options.memory_budget, BudgetOf(request));
  }
  return RunOn(device, request, model.inputs(),
               [&](const TensorMap& inputs, const DimValues& max_dims) {
                 options.max_dims = max_dims;
                 return CompileFor(model, inputs, options);
               });
}

}  // namespace thimble
