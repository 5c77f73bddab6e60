// The commands' reports, each as one JSON object on one line.
#pragma once

#include <string>

#include "tools/cli/commands.h"
#include "tools/cli/run_report.h"

namespace thimble {

std::string ToJson(const InspectReport& report);
std::string ToJson(const OptReport& report);
std::string ToJson(const DevicesReport& report);

}  // namespace thimble
