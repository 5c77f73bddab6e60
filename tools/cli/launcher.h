// Notices that an MPI launcher has started this process, without linking MPI.
#pragma once

#include "absl/status/status.h"

namespace thimble {

// If this is one of several ranks, becomes the thimble-mpi that lies beside this program, or fails.
// Each rank would otherwise train alone, and write over the files of the others.
absl::Status HandOverToMpi(const char* const* argv);

}  // namespace thimble
