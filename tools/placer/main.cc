#include <chrono>
#include <limits>
#include <string>

#include "CLI/CLI.hpp"
#include "ir/io/atomic_file.h"
#include "ir/io/file.h"
#include "ir/placement/search.h"
#include "ir/status.h"
#include "tools/cli/flags.h"
#include "tools/cli/program.h"
#include "tools/placer/problem.h"

namespace thimble {
namespace {

struct Request {
  std::string problem;
  std::string output;
  int64_t capacity = 0;
  double seconds = 30;
};

absl::StatusOr<std::string> Solve(const Request& request) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + std::chrono::duration<double>(request.seconds);
  ASSIGN_OR_RETURN(const std::string csv, ReadFile(request.problem));
  ASSIGN_OR_RETURN(const Problem problem, WithContext(ParseProblem(csv), request.problem));
  ASSIGN_OR_RETURN(const auto output, AtomicFile::Create(request.output));
  const SearchResult result = PlaceWithin(problem.buffers, request.capacity,
                                          [&](int64_t) { return Clock::now() < deadline; });
  if (result.outcome == SearchResult::Outcome::kImpossible) {
    return Invalid("there is no placement in ", request.capacity, " bytes; ",
                   Place(problem.buffers).lower_bound, " are live at once");
  }
  if (result.outcome == SearchResult::Outcome::kGaveUp) {
    return absl::DeadlineExceededError(absl::StrCat("found no placement in ", request.capacity,
                                                    " bytes within ", request.seconds, " s"));
  }
  RETURN_IF_ERROR(output->Write(0, FormatSolution(problem, result.offsets)));
  RETURN_IF_ERROR(output->Commit());
  return "";
}

absl::StatusOr<Work> Parse(int argc, const char* const* argv) {
  Request request;
  CLI::App app("Gives buffers offsets so that no two that are live together overlap.", "place");
  app.add_option("PROBLEM.csv", request.problem, "Columns id, lower, upper and size")->required();
  AddNumber<int64_t>(app, "--capacity", request.capacity, 0, std::numeric_limits<int64_t>::max(),
                     "The bytes that they must fit in")
      ->required();
  app.add_option("--output", request.output, "The same columns, and offset")->required();
  AddNumber<double>(app, "--time-limit", request.seconds, 0, 1e9, "In seconds (default 30)");
  ASSIGN_OR_RETURN(const auto help, ParseFlags(app, argc, argv));
  if (help) return [help] { return *help; };
  return [request] { return Solve(request); };
}

}  // namespace
}  // namespace thimble

int main(int argc, char** argv) {
  return thimble::RunProgram("place", [&] { return thimble::Parse(argc, argv); });
}
