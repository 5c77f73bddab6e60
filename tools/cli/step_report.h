// What `run` and `train` print about the steps of a plan.
#pragma once

#include <string>
#include <vector>

#include "thimble/runtime.h"
#include "tools/cli/json_values.h"

namespace thimble {

std::string HostSteps(const std::vector<HostStep>& steps);
// Each step, and then the total of each kernel.
std::string ProfileTables(const std::vector<StepProfile>& steps);

Json FromHostSteps(const std::vector<HostStep>& steps);
Json FromProfile(const std::vector<StepProfile>& steps);

}  // namespace thimble
