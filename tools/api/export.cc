#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include "backends/device.h"
#include "exporter/architecture.h"
#include "exporter/export_writer.h"
#include "exporter/paths.h"
#include "ir/status.h"
#include "passes/lower/pack_weights.h"
#include "thimble/compiler.h"
#include "tools/api/load.h"
#include "tools/api/model_state.h"
#include "tools/api/no_throw.h"

namespace thimble {
namespace {

using Paths = std::vector<std::string>;

// A weight that only import read, such as a target shape, is kept so that an error can name it.
absl::StatusOr<Graph> Import(const ModelState& model, ImportOptions options) {
  options.keep_weights_read = true;
  return model.Import(std::move(options));
}

absl::Status AddWeights(ExportWriter& writer, const Plan& plan, const Target& target, uint64_t id) {
  return writer.AddWeights(plan, id, [&](const PlanWeight& weight, WeightSink sink) {
    return PackWeightInPieces(plan, weight, target, kDefaultPackingBytes, sink);
  });
}

}  // namespace

// `model.bin` is a likely name for a model's external data, and a possible one for a model.
absl::Status CheckSourcesSurvive(const ModelState& model,
                                 const std::map<std::string, Constant, std::less<>>& weights,
                                 const Paths& outputs) {
  std::set<std::string> sources;
  if (model.onnx != nullptr) sources.insert(model.name);
  for (const auto& [name, weight] : weights) {
    if (weight.source() != nullptr) sources.insert(weight.source()->name());
  }
  for (const std::string& output : outputs) {
    for (const std::string& source : sources) {
      if (std::error_code error; std::filesystem::equivalent(output, source, error)) {
        return Invalid(output, ": the model reads this file, which the export would replace; ",
                       "export to another folder");
      }
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> AddPlan(ExportWriter& writer, const ModelState& model,
                                 const Graph& imported, const DimValues& dims, const Plan& plan,
                                 const Target& target) {
  ASSIGN_OR_RETURN(const Architecture architecture,
                   DescribeArchitecture(imported, dims, plan.recipes.weights_read));
  ASSIGN_OR_RETURN(ExecutableFile executable,
                   WithContext(EncodeExecutable(plan, architecture), model.name));
  // A fault of ours should show here, and not on the machine that has no compiler.
  RETURN_IF_ERROR(DecodeAndCheck(executable, absl::StrCat("the export of ", model.name)).status());
  const uint64_t id = executable.id();
  RETURN_IF_ERROR(writer.AddExecutable(std::move(executable), plan, architecture));
  RETURN_IF_ERROR(AddWeights(writer, plan, target, id));
  return id;
}

absl::StatusOr<Paths> CompileAndExport(const Model& model, const std::string& executable_dir,
                                       const std::string& weights_dir,
                                       const CompileOptions& options) {
  return NoThrow([&]() -> absl::StatusOr<Paths> {
    const ModelState& state = ModelState::Of(model);
    RETURN_IF_ERROR(state.CheckOptions(options));
    ASSIGN_OR_RETURN(const auto device, options.device ? options.device : OfflineDevice());
    ASSIGN_OR_RETURN(auto writer, ExportWriter::Create(executable_dir, weights_dir, state.name));
    ASSIGN_OR_RETURN(const Graph imported, Import(state, ImportOptionsFor(options)));
    RETURN_IF_ERROR(CheckSourcesSurvive(state, WeightsOf(imported), writer.paths()));

    const Target& target = device->target();
    ASSIGN_OR_RETURN(const Plan plan,
                     WithContext(MakePlan(imported, *device, options), state.name));
    RETURN_IF_ERROR(AddPlan(writer, state, imported, options.dims, plan, target).status());
    RETURN_IF_ERROR(writer.Commit());
    return writer.paths();
  });
}

absl::StatusOr<Paths> ExportWeightsFor(const Model& model, const std::string& executable,
                                       const std::string& weights_dir) {
  return NoThrow([&]() -> absl::StatusOr<Paths> {
    const ModelState& state = ModelState::Of(model);
    ASSIGN_OR_RETURN(const std::string path, FindExecutable(executable));
    ASSIGN_OR_RETURN(const ExecutableFile file, ReadExecutable(path));
    ASSIGN_OR_RETURN(CheckedPlan checked, DecodeAndCheck(file, path));
    const std::string damaged = absl::StrCat(path, ": is damaged");
    ASSIGN_OR_RETURN(const Architecture architecture,
                     WithContext(DecodeArchitecture(file.architecture), damaged));
    ASSIGN_OR_RETURN(auto writer, ExportWriter::Create("", weights_dir, path));

    const std::string misfit = absl::StrCat(state.name, ": does not fit ", path);
    RETURN_IF_ERROR(WithContext(state.CheckOptions({.dims = architecture.dims}), misfit));
    // A plan that leaves nothing to the run may come from loops that were unrolled.
    const bool straight_line =
        std::ranges::none_of(checked.plan.steps, [](const Step& step) { return IsControl(step); });
    ASSIGN_OR_RETURN(const Graph imported,
                     Import(state, {.dims = architecture.dims, .straight_line = straight_line}));
    RETURN_IF_ERROR(CheckSourcesSurvive(state, WeightsOf(imported), writer.paths()));
    RETURN_IF_ERROR(WithContext(CheckArchitecture(architecture, imported), misfit));
    RETURN_IF_ERROR(WithContext(BindRecipes(file, imported, checked.plan), damaged));
    RETURN_IF_ERROR(WithContext(CheckRecipes(checked.plan), damaged));
    RETURN_IF_ERROR(AddWeights(writer, checked.plan, *checked.target, file.id()));
    RETURN_IF_ERROR(writer.Commit());
    return writer.paths();
  });
}

}  // namespace thimble
