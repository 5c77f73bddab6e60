#include "thimble/training.h"

#include <filesystem>
#include <functional>
#include <set>
#include <utility>

#include "backends/device.h"
#include "exporter/export_writer.h"
#include "ir/status.h"
#include "ir/training.h"
#include "tools/api/budget/compiled_once.h"
#include "tools/api/budget/report.h"
#include "tools/api/executable_state.h"
#include "tools/api/model_state.h"
#include "tools/api/no_throw.h"
#include "tools/api/train/step_builder.h"
#include "tools/api/train/trainer_state.h"

namespace thimble {
namespace {

absl::StatusOr<Executable> ToExecutable(Plan plan, const std::shared_ptr<const Device>& device,
                                        const std::string& spill_dir) {
  ASSIGN_OR_RETURN(ExecutableState state, PackPlan(std::move(plan), device, spill_dir));
  return ExecutableState::Wrap(std::move(state));
}

}  // namespace

absl::StatusOr<TrainingExecutable> CompileTraining(const Model& model,
                                                   const TrainingOptions& options) {
  return NoThrow([&]() -> absl::StatusOr<TrainingExecutable> {
    ASSIGN_OR_RETURN(const auto device, DeviceOrCpu(options.device));
    ASSIGN_OR_RETURN(BuiltStep built, BuildStep(model, options, device->target()));
    const std::string& name = ModelState::Of(model).name;
    ASSIGN_OR_RETURN(Plan plan,
                     WithContext(LowerStep(std::exchange(built.graph, {}), built, *device), name));
    RETURN_IF_ERROR(WithContext(FingerprintStep(built), name));
    ASSIGN_OR_RETURN(Executable step,
                     WithContext(ToExecutable(std::move(plan), device, options.spill_dir), name));
    const std::shared_ptr<const Program> program = ExecutableState::Of(step).program;
    std::function<absl::StatusOr<Executable>()> make_evaluation =
        [device, source = built.source, program]() -> absl::StatusOr<Executable> {
      ASSIGN_OR_RETURN(BuiltPlan evaluation, BuildEvaluationPlan(source, program->plan, *device));
      return ToExecutable(std::move(evaluation.plan), device, program->spill_folder);
    };
    if (program->plan.budget) make_evaluation = CompiledOnce(std::move(make_evaluation));
    std::set<std::string> changed;
    for (const auto& [input, value] : built.initial) changed.emplace(*WeightOf(input));
    auto save_onnx = [source = built.source, changed](const auto& read, const std::string& path) {
      return SaveTrainedOnnx(source.onnx, source.import.head, changed, read, path);
    };
    return TrainingExecutableState::Wrap({.name = name,
                                          .step = std::move(step),
                                          .info = std::move(built.info),
                                          .initial = std::move(built.initial),
                                          .make_evaluation = std::move(make_evaluation),
                                          .why_fixed = std::move(built.why_fixed),
                                          .warnings = std::move(built.warnings),
                                          .save_onnx = std::move(save_onnx)});
  });
}

absl::StatusOr<MemoryPlan> PlanTrainingMemory(const Model& model, const TrainingOptions& options,
                                              int curve_points) {
  return NoThrow([&]() -> absl::StatusOr<MemoryPlan> {
    ASSIGN_OR_RETURN(const auto device, DeviceOrCpu(options.device));
    ASSIGN_OR_RETURN(BuiltStep built, BuildStep(model, options, device->target()));
    const std::string& name = ModelState::Of(model).name;
    ASSIGN_OR_RETURN(
        BudgetPlanner planner,
        WithContext(PlannerForStep(std::exchange(built.graph, {}), built, *device), name));
    ASSIGN_OR_RETURN(MemoryPlan plan,
                     WithContext(DescribeMemory(std::move(planner), curve_points), name));
    plan.model = name;
    return plan;
  });
}

absl::StatusOr<std::vector<std::string>> ExportTraining(const Model& model,
                                                        const std::string& folder,
                                                        const TrainingOptions& options) {
  return NoThrow([&]() -> absl::StatusOr<std::vector<std::string>> {
    const ModelState& state = ModelState::Of(model);
    ASSIGN_OR_RETURN(const auto device, options.device ? options.device : OfflineDevice());
    const Target& target = device->target();
    ASSIGN_OR_RETURN(BuiltStep built, BuildStep(model, options, target));
    RETURN_IF_ERROR(WithContext(FingerprintStep(built), state.name));
    ASSIGN_OR_RETURN(const Plan plan,
                     WithContext(LowerStep(built.graph, built, *device), state.name));
    ASSIGN_OR_RETURN(const BuiltPlan evaluation, BuildEvaluationPlan(built.source, plan, *device));

    // An export for inference may lie in the same folder.
    const std::string name = std::filesystem::path(state.name).stem().string() + ".train.onnx";
    ASSIGN_OR_RETURN(auto step_writer, ExportWriter::Create(folder, folder, name));
    std::vector<std::string> paths = step_writer.paths();
    const std::string beside = EvaluationFolder(paths.front());
    ASSIGN_OR_RETURN(auto evaluation_writer, ExportWriter::Create(beside, beside, name));
    paths.push_back(InitialStatePath(paths.front()));
    ASSIGN_OR_RETURN(const auto state_file, AtomicFile::Create(paths.back()));
    for (std::string& path : evaluation_writer.paths()) paths.push_back(std::move(path));
    RETURN_IF_ERROR(CheckSourcesSurvive(state, built.weights, paths));

    CheckpointInfo info = {.step = built.info};
    ASSIGN_OR_RETURN(info.step_id, AddPlan(step_writer, state, built.graph, {}, plan, target));
    ASSIGN_OR_RETURN(info.evaluation_id, AddPlan(evaluation_writer, state, evaluation.graph, {},
                                                 evaluation.plan, target));
    for (const auto& [input, value] : built.initial) info.entries.push_back({input});
    RETURN_IF_ERROR(WriteCheckpoint(*state_file, info, [&](const std::string& input) {
      return built.initial.at(input).Load();
    }));
    RETURN_IF_ERROR(state_file->Flush());
    RETURN_IF_ERROR(evaluation_writer.Commit());
    RETURN_IF_ERROR(state_file->Commit());
    RETURN_IF_ERROR(step_writer.Commit());
    return paths;
  });
}

absl::Status SaveOnnx(const Trainer& trainer, const std::string& path) {
  return NoThrow([&]() -> absl::Status {
    const TrainerState& state = TrainerState::Of(trainer);
    if (!state.compiled().save_onnx) {
      return Invalid(state.compiled().name, ": an exported step holds no ONNX graph to save; load ",
                     "its checkpoint into a trainer of the ONNX model, and save that");
    }
    const auto read = [&](const std::string& weight) {
      const std::string parameter = absl::StrCat(kParameterPrefix, weight);
      return state.ReadState(
          state.state.contains(parameter) ? parameter : absl::StrCat(kStatisticPrefix, weight));
    };
    return state.group.Agree(state.group.is_leader() ? state.compiled().save_onnx(read, path)
                                                     : absl::OkStatus());
  });
}

}  // namespace thimble
