// The flags of `train`.
#pragma once

#include "CLI/CLI.hpp"
#include "tools/cli/train.h"

namespace thimble {

// All but --json. It takes the command's parse_complete_callback.
void DescribeTrain(CLI::App& command, TrainRequest& train);

}  // namespace thimble
