// The commands' reports, for people.
#pragma once

#include <string>

#include "tools/cli/commands.h"

namespace thimble {

std::string ToText(const RunReport& report);
std::string ToText(const InspectReport& report);
std::string ToText(const OptReport& report);
std::string ToText(const DevicesReport& report);

}  // namespace thimble
