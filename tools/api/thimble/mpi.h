// Training in several processes: MpiCommunicator makes the communicator of a Trainer.
#pragma once

#include "backends/mpi/mpi_communicator.h"  // IWYU pragma: export
