#include "tools/cli/train.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <ctime>
#include <filesystem>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "exporter/paths.h"
#include "ir/io/atomic_file.h"
#include "ir/rounding.h"
#include "ir/status.h"
#include "tools/api/train/checkpoints.h"
#include "tools/api/train/group.h"
#include "tools/cli/exports.h"
#include "tools/cli/inputs.h"
#include "tools/cli/plan.h"
#include "tools/cli/process.h"
#include "tools/cli/program.h"
#include "tools/cli/train_progress.h"
#include "tools/cli/train_report.h"

namespace thimble {
namespace {

// When the first signal came, in milliseconds. 0 if none has.
std::atomic<int64_t> interrupted_at = 0;

// `timeout` and `mpirun` may deliver one signal twice, so only a later one means "at once".
void OnSignal(int) {
  timespec time = {};
  clock_gettime(CLOCK_MONOTONIC, &time);
  const int64_t now = 1 + time.tv_sec * int64_t{1000} + time.tv_nsec / 1'000'000;
  int64_t first = 0;
  if (!interrupted_at.compare_exchange_strong(first, now) && now > first + 1000) _exit(1);
}

void CatchSignals() {
  struct sigaction action = {};
  action.sa_handler = OnSignal;
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

int64_t CountElements(absl::Span<const TensorInfo> weights) {
  int64_t count = 0;
  for (const TensorInfo& weight : weights) count += ElementCount(weight.type.shape).value();
  return count;
}

absl::StatusOr<Examples> OpenRenamed(const std::string& path, const TrainRequest& request) {
  ASSIGN_OR_RETURN(const Examples examples, OpenExamples(path, request.spill_dir.value_or("")));
  Examples renamed = examples;
  for (const auto& [input, key] : request.arrays) {
    ASSIGN_OR_RETURN(renamed.arrays[input], examples.Find(key));
  }
  return renamed;
}

// What the request names of these.
struct Data {
  std::optional<Examples> examples;
  std::optional<Examples> held_out;
};

absl::StatusOr<Data> OpenData(const TrainRequest& request) {
  Data data;
  if (request.inputs) {
    ASSIGN_OR_RETURN(data.examples, OpenRenamed(*request.inputs, request));
  }
  if (request.held_out) {
    ASSIGN_OR_RETURN(data.held_out, OpenRenamed(*request.held_out, request));
  }
  return data;
}

// Finds a path that cannot be written before the work, not after it. The model may be saved over.
absl::Status CheckOutputs(const TrainRequest& request) {
  if (request.log)
    RETURN_IF_ERROR(CheckOutputIsNoSource(*request.log, {request.model, request.save}));
  std::optional<std::string> checkpoint;
  if (request.checkpoint) checkpoint = CheckpointPath(*request.checkpoint);
  for (const std::optional<std::string>& output : {request.save, request.log}) {
    if (!output) continue;
    RETURN_IF_ERROR(CheckOutputIsNoSource(*output, {request.inputs, request.held_out, checkpoint}));
    RETURN_IF_ERROR(CheckWeightsSurvive(output, request.model));
    if (checkpoint &&
        IsSameFile(std::filesystem::path(*output).parent_path(), *request.checkpoint)) {
      RETURN_IF_ERROR(CreateCheckpoint(*request.checkpoint).status());  // Makes the folder.
    }
    RETURN_IF_ERROR(AtomicFile::Create(*output).status());
  }
  return absl::OkStatus();
}

// The batch that runs, the one that is being read, and that one in a type twice as wide.
constexpr int64_t kBatchesHeld = 4;

MemoryBudget BudgetOf(const TrainRequest& request) {
  return {request.memory_budget.value_or(0), request.threads, true, kBatchesHeld};
}

// The memory is planned for the largest batch, which the data may not fill. An export may later get
// more.
absl::StatusOr<int64_t> LargestBatch(const TrainRequest& request, const Model& model,
                                     const Data& data) {
  if (request.export_dir || !data.examples || model.inputs().empty()) return request.fit.data.batch;
  int64_t most = 1;
  for (const std::optional<Examples>& examples : {data.examples, data.held_out}) {
    if (!examples) continue;
    ASSIGN_OR_RETURN(const auto array, examples->Find(model.inputs().front().name));
    most = std::max(most, array->shape().front());
  }
  return std::min(most, request.fit.data.batch);
}

absl::StatusOr<TrainingOptions> OptionsFor(const TrainRequest& request, const Model& model,
                                           const Data& data, int processes,
                                           std::shared_ptr<const Device> device) {
  TrainingOptions options = request.training;
  options.device = std::move(device);
  options.accumulates = request.fit.accumulate > 1;
  options.processes = processes;
  if (request.memory_budget || request.plan) options.memory_budget = BudgetOf(request);
  options.spill_dir = request.spill_dir.value_or("");
  if (request.head.classes > 0) {
    options.head = {request.head.classes, request.seed, request.head.freeze_rest};
  }
  if (data.examples) {
    ASSIGN_OR_RETURN(options.example_shapes, ExampleShapesOf(model, *data.examples));
  }
  ASSIGN_OR_RETURN(const int64_t batch, LargestBatch(request, model, data));
  options.max_batch = DivideUp(batch, processes);
  return options;
}

absl::Status Export(const TrainRequest& request, bool json, const Group& group) {
  if (!group.is_leader()) return absl::OkStatus();
  const std::string target =
      absl::AsciiStrToLower(request.device.substr(0, request.device.find(':')));
  ASSIGN_OR_RETURN(const auto device, OfflineDevice(target == "gpu" ? "opencl" : target));
  ASSIGN_OR_RETURN(const Model model, Model::Load(request.model));
  ASSIGN_OR_RETURN(const Data data, OpenData(request));
  ASSIGN_OR_RETURN(const TrainingOptions options,
                   OptionsFor(request, model, data, group.size(), device));
  FilesReport report;
  ASSIGN_OR_RETURN(report.files, ExportTraining(model, *request.export_dir, options));
  return PrintToStdout(json ? ToJson(report) : ToText(report));
}

absl::Status ShowPlan(const TrainRequest& request, bool json, const Group& group) {
  if (!group.is_leader()) return absl::OkStatus();
  if (IsExport(request.model)) {
    return Invalid(request.model, ": is already compiled, but --plan takes an ONNX file");
  }
  RETURN_IF_ERROR(CheckWeightsSurvive(request.html, request.model));
  ASSIGN_OR_RETURN(const Model model, Model::Load(request.model));
  ASSIGN_OR_RETURN(const Data data, OpenData(request));
  ASSIGN_OR_RETURN(const auto device, OpenDevice(request.device));
  ASSIGN_OR_RETURN(const TrainingOptions options,
                   OptionsFor(request, model, data, group.size(), device));
  ASSIGN_OR_RETURN(
      const MemoryPlan plan,
      PlanAndDraw(request.html, {request.model, request.inputs, request.held_out},
                  [&](int points) { return PlanTrainingMemory(model, options, points); }));
  return PrintToStdout(json ? ToJson(plan) : ToText(plan));
}

// One process's part in a run.
class Run {
 public:
  Run(const TrainRequest& request, std::shared_ptr<Communicator> communicator)
      : request_(request), communicator_(std::move(communicator)), group_(communicator_) {}

  absl::Status Execute(bool json) {
    const absl::StatusOr<TrainingExecutable> executable = Prepare();
    RETURN_IF_ERROR(group_.Agree(executable.status()));
    ASSIGN_OR_RETURN(Trainer trainer,
                     Trainer::Create(*executable, {device_, request_.threads, request_.seed,
                                                   communicator_, dump_}));
    trainer.SetProfiling(request_.profile);
    if (group_.is_leader()) Watch(trainer);
    ASSIGN_OR_RETURN(const FitResult result, Fit(trainer, *data_.examples, fit_));
    bar_.Clear();
    if (request_.save && !result.was_stopped) RETURN_IF_ERROR(SaveOnnx(trainer, *request_.save));
    RETURN_IF_ERROR(trainer.FlushDump());
    if (group_.is_leader()) {
      Complete(trainer, result);
      RETURN_IF_ERROR(PrintToStdout(json ? ToJson(report_) : ToText(report_)));
    }
    if (!result.was_stopped) return absl::OkStatus();
    return {group_.is_leader() ? absl::StatusCode::kCancelled : absl::StatusCode::kAborted,
            absl::StrCat("interrupted after step ", trainer.steps(), "; ",
                         request_.checkpoint
                             ? absl::StrCat("go on from ", *request_.checkpoint, " with --resume")
                             : "without --checkpoint, nothing is kept")};
  }

 private:
  absl::StatusOr<TrainingExecutable> Prepare() {
    if (group_.is_leader()) RETURN_IF_ERROR(CheckOutputs(request_));
    RETURN_IF_ERROR(CheckSpillDir(request_.spill_dir));
    ASSIGN_OR_RETURN(dump_, OpenDumper(request_.dump));
    ASSIGN_OR_RETURN(device_, OpenDevice(request_.device));
    ASSIGN_OR_RETURN(data_, OpenData(request_));
    fit_ = request_.fit;
    fit_.data.labels = request_.labels.value_or(fit_.data.labels);
    fit_.checkpoint.folder = request_.checkpoint.value_or("");
    fit_.should_stop = [] { return interrupted_at != 0; };
    fit_.held_out = data_.held_out;
    ASSIGN_OR_RETURN(TrainingExecutable executable, IsExport(request_.model) ? Load() : Compile());
    for (const auto& [input, key] : request_.arrays) {
      if (std::ranges::count(executable.inputs(), input, &TensorInfo::name) == 0) {
        return Invalid(request_.model, ": the model has no input '", input, "'");
      }
    }
    return executable;
  }

  absl::StatusOr<TrainingExecutable> Load() const {
    LoadOptions options = {.device = device_, .spill_dir = request_.spill_dir.value_or("")};
    if (request_.memory_budget) options.memory_budget = BudgetOf(request_);
    ASSIGN_OR_RETURN(TrainingExecutable executable,
                     TrainingExecutable::Load(request_.model, options));
    if (request_.training.swap)
      return Invalid(request_.model, ": is compiled, and so are its swaps");
    if (!request_.step_flags.empty()) {
      return Invalid(request_.model, ": is an exported step, which has compiled in what ",
                     absl::StrJoin(request_.step_flags, ", "), " would set");
    }
    if (request_.save) {
      return Invalid(request_.model, ": is an exported step, with no ONNX graph to save; keep a ",
                     "--checkpoint, and --resume it with the ONNX file and --save");
    }
    return executable;
  }

  absl::StatusOr<TrainingExecutable> Compile() const {
    ASSIGN_OR_RETURN(const Model model, Model::Load(request_.model));
    ASSIGN_OR_RETURN(const TrainingOptions options,
                     OptionsFor(request_, model, data_, group_.size(), device_));
    return CompileTraining(model, options);
  }

  void Watch(Trainer& trainer) {
    for (const std::string& warning : trainer.executable().warnings()) {
      bar_.Say(absl::StrCat("warning: ", warning));
    }
    fit_.on_start = [this](int64_t step, int64_t steps) -> absl::Status {
      report_.load_ms = ProcessMilliseconds();
      report_.resumed_steps = step;
      if (step > 0) bar_.Say(absl::StrCat("resuming after step ", step, " of ", steps));
      if (!request_.log) return absl::OkStatus();
      ASSIGN_OR_RETURN(log_, MetricsLog::Open(*request_.log, step));
      return absl::OkStatus();
    };
    fit_.on_step = [this, &trainer](const Progress& progress) {
      // The first step is cold, so it counts only if it is the only one.
      if (report_.losses.empty() && progress.step < progress.steps) {
        trainer.SetProfiling(request_.profile);
      }
      report_.losses.push_back(progress.loss);
      report_.step_ms.push_back(progress.seconds * 1e3);
      bar_.Show(progress);
      return log_ ? log_->Add(progress) : absl::OkStatus();
    };
    fit_.on_evaluation = [this](int64_t step, const Metrics& metrics) {
      bar_.Say(absl::StrCat("step ", step, ", held out: ", ToText(metrics)));
      return log_ ? log_->Add(step, metrics) : absl::OkStatus();
    };
  }

  void Complete(const Trainer& trainer, const FitResult& result) {
    report_.device = request_.device;
    report_.threads = trainer.threads();
    report_.processes = group_.size();
    report_.parameters = CountElements(trainer.executable().parameters());
    report_.frozen = CountElements(trainer.executable().frozen());
    report_.evaluation = result.evaluation;
    report_.was_interrupted = result.was_stopped;
    report_.planned_bytes = trainer.planned_bytes();
    report_.peak_rss_bytes = PeakResidentBytes();
    report_.host_steps = trainer.host_steps();
    if (request_.profile) report_.profile = trainer.Profile();
  }

  const TrainRequest& request_;
  std::shared_ptr<Communicator> communicator_;
  Group group_;
  std::shared_ptr<const Device> device_;
  std::shared_ptr<Dumper> dump_;
  Data data_;
  FitOptions fit_;
  ProgressBar bar_;
  std::optional<MetricsLog> log_;
  TrainReport report_;
};

}  // namespace

absl::Status TrainCommand(const TrainRequest& request, bool json,
                          std::shared_ptr<Communicator> communicator) {
  if (request.export_dir) return Export(request, json, Group(communicator));
  if (request.plan) return ShowPlan(request, json, Group(communicator));
  CatchSignals();
  return Run(request, std::move(communicator)).Execute(json);
}

}  // namespace thimble
