// The reports of `diff` and `check`, for people and as JSON.
#pragma once

#include <string>

#include "thimble/debug.h"

namespace thimble {

std::string ToText(const DiffReport& report);
std::string ToJson(const DiffReport& report);

// `command` is the one that checks the reproducer, if there is one.
std::string ToText(const CheckReport& report, const std::string& command);
std::string ToJson(const CheckReport& report, const std::string& command);

}  // namespace thimble
