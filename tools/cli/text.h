// The commands' reports, for people.
#pragma once

#include <string>

#include "tools/cli/commands.h"
#include "tools/cli/run_report.h"

namespace thimble {

std::string ToText(const InspectReport& report);
std::string ToText(const OptReport& report);
std::string ToText(const DevicesReport& report);

}  // namespace thimble
