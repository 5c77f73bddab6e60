// The two files that say what the suite gives: unsupported.txt and docs/ops.md.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "tools/conformance/suite.h"

namespace thimble {

std::string UnsupportedList(const SuiteResults& results);
absl::StatusOr<std::string> OpsPage(const SuiteResults& results);

}  // namespace thimble
