// thimble-mpi: `thimble train` as one rank of an MPI job.
#include <mpi.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <thread>
#include <variant>

#include "backends/cpu/cpu_device.h"
#include "ir/status.h"
#include "thimble/mpi.h"
#include "tools/cli/arguments.h"
#include "tools/cli/program.h"

namespace thimble {
namespace {

// How long a rank that has failed waits for the others to end too.
constexpr std::chrono::seconds kPatience(5);

// The ranks of one machine share its cores, unless the launcher has given each its own.
int ShareOfCores() {
  MPI_Comm machine = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  int ranks = 1;
  MPI_Comm_size(machine, &ranks);
  MPI_Comm_free(&machine);
  const int share = static_cast<int>(std::thread::hardware_concurrency()) / ranks;
  return std::clamp(share, 1, std::min(AvailableCores(), kMaxThreads));
}

bool AllRanksArrive(bool is_patient) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ibarrier(MPI_COMM_WORLD, &request);
  int done = 0;
  while (MPI_Test(&request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && done == 0) {
    if (!is_patient && std::chrono::steady_clock::now() > deadline) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return done != 0;
}

absl::StatusOr<std::string> Train(TrainRequest request, bool json, bool& failed) {
  const int share = ShareOfCores();
  if (request.threads == 0) request.threads = share;
  ASSIGN_OR_RETURN(const auto communicator, MpiCommunicator(MPI_COMM_WORLD));
  const absl::Status status = TrainCommand(request, json, communicator);
  failed = !status.ok();
  // Rank 0 has the same error, and reports it for all.
  if (status.ok() || absl::IsAborted(status)) return "";
  const int rank = communicator->rank();
  return WithContext(status, rank == 0 ? "" : absl::StrCat("rank ", rank));
}

int Main(int argc, char** argv) {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  absl::StatusOr<Arguments> arguments = ParseArguments(argc, argv);
  if (arguments.ok() && !std::holds_alternative<TrainRequest>(arguments->request) &&
      !std::holds_alternative<PrintRequest>(arguments->request)) {
    arguments = Invalid("only `train` runs in several processes; use `thimble` for the rest");
  }
  const TrainRequest* train =
      arguments.ok() ? std::get_if<TrainRequest>(&arguments->request) : nullptr;
  if (train == nullptr && rank != 0) return arguments.ok() ? 0 : 2;
  bool failed = false;
  const int status = RunProgram("thimble-mpi", [&]() -> absl::StatusOr<Work> {
    RETURN_IF_ERROR(arguments.status());
    if (train != nullptr) return [&] { return Train(*train, arguments->json, failed); };
    return [&] { return std::get<PrintRequest>(arguments->request).text; };
  });
  return std::max(status, failed ? 1 : 0);
}

}  // namespace
}  // namespace thimble

int main(int argc, char** argv) {
  int level = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &level);
  const int status = thimble::Main(argc, argv);
  // A rank that fails alone leaves the others waiting for its sums.
  if (!thimble::AllRanksArrive(status == 0)) MPI_Abort(MPI_COMM_WORLD, std::max(status, 1));
  MPI_Finalize();
  return status;
}
