#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <new>

#include "absl/functional/overload.h"
#include "ir/status.h"
#include "tools/cli/arguments.h"
#include "tools/cli/commands.h"
#include "tools/cli/json.h"
#include "tools/cli/text.h"

namespace thimble {
namespace {

constexpr int kBadInput = 1;
constexpr int kWrongUsage = 2;

int Fail(int exit_status, std::string_view message) {
  std::fputs("thimble: ", stderr);
  std::fwrite(message.data(), 1, message.size(), stderr);
  std::fputc('\n', stderr);
  return exit_status;
}

// What goes to stdout.
absl::StatusOr<std::string> Execute(const Arguments& arguments) {
  using Output = absl::StatusOr<std::string>;
  const auto show = [&]<typename Report>(const absl::StatusOr<Report>& report) -> Output {
    if (!report.ok()) return report.status();
    return arguments.json ? ToJson(*report) : ToText(*report);
  };
  return std::visit(
      absl::Overload{[&](const PrintRequest& request) { return Output(request.text); },
                     [&](const RunRequest& request) { return show(RunCommand(request)); },
                     [&](const InspectRequest& request) { return show(InspectCommand(request)); },
                     [&](const OptRequest& request) { return show(OptCommand(request)); },
                     [&](const DevicesRequest&) {
                       return show(absl::StatusOr<DevicesReport>(DevicesReport{ListDevices()}));
                     }},
      arguments.request);
}

absl::Status ExecuteAndPrint(const Arguments& arguments) {
  // `bazel run` starts us in its own tree, and says where the user stands.
  const char* folder = std::getenv("BUILD_WORKING_DIRECTORY");
  if (folder != nullptr && *folder != '\0' && chdir(folder) != 0) {
    return absl::ErrnoToStatus(errno, folder);
  }
  ASSIGN_OR_RETURN(const std::string text, Execute(arguments));
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    return absl::ErrnoToStatus(errno, "cannot write to stdout");
  }
  return absl::OkStatus();
}

int Main(int argc, char** argv) {
  // A closed pipe and a limit on file sizes then give errors, not deaths.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  const absl::StatusOr<Arguments> arguments = ParseArguments(argc, argv);
  if (!arguments.ok()) return Fail(kWrongUsage, arguments.status().message());
  const absl::Status status = ExecuteAndPrint(*arguments);
  return status.ok() ? 0 : Fail(kBadInput, status.message());
}

}  // namespace
}  // namespace thimble

int main(int argc, char** argv) {
  try {
    return thimble::Main(argc, argv);
  } catch (const std::bad_alloc&) {
    return thimble::Fail(thimble::kBadInput, "out of memory");
  } catch (const std::exception& error) {
    return thimble::Fail(thimble::kBadInput, error.what());
  }
}
