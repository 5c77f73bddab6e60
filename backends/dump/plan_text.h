// A plan as text, for people.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "ir/plan.h"

namespace thimble {

// The file appears whole or not at all. Only a few lines are in memory at a time.
absl::Status WritePlanText(const std::string& path, const Plan& plan);

}  // namespace thimble
