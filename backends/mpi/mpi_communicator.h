// Sums over the processes of an MPI communicator.
#pragma once

#include <mpi.h>

#include <memory>

#include "absl/status/statusor.h"
#include "backends/communicator.h"

namespace thimble {

// Every process of `processes` calls this together, and must drop the result before MPI_Finalize.
// It works on a duplicate, so the caller's own messages never meet its sums.
//
// A thread of its own drives the sums while the caller computes. So MPI must have been initialised
// with MPI_THREAD_SERIALIZED, or with MPI_THREAD_MULTIPLE if other threads call MPI during a step.
absl::StatusOr<std::shared_ptr<Communicator>> MpiCommunicator(MPI_Comm processes);

}  // namespace thimble
