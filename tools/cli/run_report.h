// What `run` prints.
#pragma once

#include <string>

#include "tools/cli/run.h"

namespace thimble {

std::string ToText(const RunReport& report);
// One object on one line.
std::string ToJson(const RunReport& report);

}  // namespace thimble
