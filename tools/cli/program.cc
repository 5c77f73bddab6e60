#include "tools/cli/program.h"

#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <new>

#include "ir/status.h"

namespace thimble {
namespace {

constexpr int kBadInput = 1;
constexpr int kWrongUsage = 2;

absl::Status WorkAndPrint(const Work& work) {
  // `bazel run` starts us in its own tree, and says where the user stands.
  const char* folder = std::getenv("BUILD_WORKING_DIRECTORY");
  if (folder != nullptr && *folder != '\0' && chdir(folder) != 0) {
    return absl::ErrnoToStatus(errno, folder);
  }
  ASSIGN_OR_RETURN(const std::string text, work());
  return PrintToStdout(text);
}

}  // namespace

absl::Status PrintToStdout(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    return absl::ErrnoToStatus(errno, "cannot write to stdout");
  }
  return absl::OkStatus();
}

int RunProgram(std::string_view name, absl::FunctionRef<absl::StatusOr<Work>()> parse) {
  const auto fail = [name](int exit_status, std::string_view message) {
    for (const std::string_view part :
         std::initializer_list<std::string_view>{name, ": ", message, "\n"}) {
      std::fwrite(part.data(), 1, part.size(), stderr);
    }
    return exit_status;
  };
  // A closed pipe and a limit on file sizes then give errors, not deaths.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    const absl::StatusOr<Work> work = parse();
    if (!work.ok()) return fail(kWrongUsage, work.status().message());
    const absl::Status status = WorkAndPrint(*work);
    return status.ok() ? 0 : fail(kBadInput, status.message());
  } catch (const std::bad_alloc&) {
    return fail(kBadInput, "out of memory");
  } catch (const std::exception& error) {
    return fail(kBadInput, error.what());
  }
}

}  // namespace thimble
