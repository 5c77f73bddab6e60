#include "absl/functional/overload.h"
#include "exporter/paths.h"
#include "ir/status.h"
#include "tools/cli/arguments.h"
#include "tools/cli/commands.h"
#include "tools/cli/json.h"
#include "tools/cli/launcher.h"
#include "tools/cli/program.h"
#include "tools/cli/text.h"

namespace thimble {
namespace {

// For a report that is shown also when its tests or its comparison have failed.
template <typename Report>
absl::StatusOr<std::string> ShowWithVerdict(const absl::StatusOr<Report>& report, bool json) {
  RETURN_IF_ERROR(report.status());
  RETURN_IF_ERROR(PrintToStdout(json ? report->json : report->text));
  RETURN_IF_ERROR(report->verdict);
  return "";
}

// What goes to stdout.
absl::StatusOr<std::string> Execute(const Arguments& arguments) {
  using Output = absl::StatusOr<std::string>;
  const auto show = [&]<typename Report>(const absl::StatusOr<Report>& report) -> Output {
    if (!report.ok()) return report.status();
    return arguments.json ? ToJson(*report) : ToText(*report);
  };
  const auto judge = [&](const auto& report) { return ShowWithVerdict(report, arguments.json); };
  return std::visit(
      absl::Overload{[&](const PrintRequest& request) { return Output(request.text); },
                     [&](const RunRequest& request) { return show(RunCommand(request)); },
                     [&](const CompileRequest& request) { return show(CompileCommand(request)); },
                     [&](const DatasetRequest& request) { return show(DatasetCommand(request)); },
                     [&](const TrainRequest& request) -> Output {
                       RETURN_IF_ERROR(TrainCommand(request, arguments.json));
                       return "";
                     },
                     [&](const PlanRequest& request) { return show(PlanCommand(request)); },
                     [&](const InspectRequest& request) {
                       if (!IsExport(request.model)) return show(InspectCommand(request));
                       return show(InspectExport(request.model, request.dims, request.verify,
                                                 request.weights));
                     },
                     [&](const OptRequest& request) { return show(OptCommand(request)); },
                     [&](const BenchRequest& request) { return judge(BenchCommand(request)); },
                     [&](const DiffRequest& request) { return judge(DiffCommand(request)); },
                     [&](const CheckRequest& request) { return judge(CheckCommand(request)); },
                     [&](const DevicesRequest&) { return show(DevicesCommand()); }},
      arguments.request);
}

absl::StatusOr<Work> Parse(int argc, const char* const* argv) {
  ASSIGN_OR_RETURN(const Arguments arguments, ParseArguments(argc, argv));
  if (std::holds_alternative<TrainRequest>(arguments.request)) RETURN_IF_ERROR(HandOverToMpi(argv));
  return [arguments] { return Execute(arguments); };
}

}  // namespace
}  // namespace thimble

int main(int argc, char** argv) {
  return thimble::RunProgram("thimble", [&] { return thimble::Parse(argc, argv); });
}
