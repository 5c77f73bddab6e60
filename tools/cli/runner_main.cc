// thimble-run: `thimble run` for exported executables, without the compiler.
#include "ir/status.h"
#include "tools/cli/flags.h"
#include "tools/cli/program.h"
#include "tools/cli/run_report.h"

namespace thimble {
namespace {

absl::StatusOr<Work> Parse(int argc, const char* const* argv) {
  CLI::App app("Runs a model that `thimble compile` has exported.", "thimble-run");
  app.set_version_flag("--version", absl::StrCat("thimble-run ", Version()));
  RunRequest request;
  DescribeRun(app, request, "An exported executable: its .bin, .json or folder");
  bool json = false;
  app.add_flag("--json", json, "Print one JSON object");
  ASSIGN_OR_RETURN(const std::optional<std::string> answer, ParseFlags(app, argc, argv));
  if (answer) return [text = *answer] { return text; };
  return [request, json]() -> absl::StatusOr<std::string> {
    ASSIGN_OR_RETURN(const RunReport report, RunExport(request));
    return json ? ToJson(report) : ToText(report);
  };
}

}  // namespace
}  // namespace thimble

int main(int argc, char** argv) {
  return thimble::RunProgram("thimble-run", [&] { return thimble::Parse(argc, argv); });
}
