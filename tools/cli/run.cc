#include <algorithm>

#include "ir/io/atomic_file.h"
#include "ir/status.h"
#include "thimble/compiler.h"
#include "thimble/npy.h"
#include "tools/cli/commands.h"
#include "tools/cli/process.h"

namespace thimble {
namespace {

// Runs once and then `request.repeat` times, and records the times and the last outputs.
absl::Status TimeRuns(const RunRequest& request, const Executable& executable, Runner& runner,
                      absl::Span<const Tensor> inputs, RunReport& report) {
  std::vector<double> times;
  absl::Span<const Tensor> outputs;
  for (int run = 0; run <= request.repeat; ++run) {
    // The first run is cold, so it counts only if it is the only one.
    if (run <= 1) {
      times.clear();
      runner.SetProfiling(request.profile);
    }
    const double start = ProcessMilliseconds();
    ASSIGN_OR_RETURN(outputs, runner.Run(inputs));
    times.push_back(ProcessMilliseconds() - start);
    if (run == 0) report.first_run_ms = times.back();
  }
  std::ranges::sort(times);
  report.min_ms = times.front();
  report.median_ms = (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
  for (size_t i = 0; i < outputs.size(); ++i) {
    report.outputs.emplace_back(executable.outputs()[i].name, outputs[i]);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<RunReport> RunCommand(const RunRequest& request) {
  ASSIGN_OR_RETURN(const auto device, OpenDevice(request.device));
  ASSIGN_OR_RETURN(const Model model, Model::Load(request.model));
  // Finds a path that cannot be written before the work, not after it.
  if (request.output) RETURN_IF_ERROR(AtomicFile::Create(*request.output).status());
  ASSIGN_OR_RETURN(const TensorMap named, GatherInputs(model.inputs(), request.inputs));
  const CompileOptions options = {device, request.inputs.dims, request.inputs.max_dims};
  ASSIGN_OR_RETURN(const Executable executable, CompileFor(model, named, options));
  ASSIGN_OR_RETURN(const auto inputs, OrderInputs(executable.inputs(), named));
  ASSIGN_OR_RETURN(Runner runner, WithContext(Runner::Create(executable, {device, request.threads}),
                                              request.model));

  RunReport report = {.device = request.device,
                      .threads = runner.threads(),
                      .load_ms = ProcessMilliseconds(),
                      .repeats = request.repeat};
  RETURN_IF_ERROR(
      WithContext(TimeRuns(request, executable, runner, inputs, report), request.model));
  if (request.output) {
    RETURN_IF_ERROR(WriteNpz(*request.output, {report.outputs.begin(), report.outputs.end()}));
    report.outputs_saved = true;
  }
  if (request.profile) report.profile = runner.Profile();
  report.planned_bytes = runner.planned_bytes();
  report.peak_rss_bytes = PeakResidentBytes();
  return report;
}

}  // namespace thimble
