// The checks of whole compiled models that every device must pass.
#pragma once

#include <memory>

#include "thimble/runtime.h"
#include "tools/conformance/suite.h"

namespace thimble {

// RunCases, with each case optimised for `device` in a session.
absl::StatusOr<SuiteResults> RunCasesOn(const std::shared_ptr<const Device>& device,
                                        Part part = {});

// The seeds of the whole suite are below this.
inline constexpr int kRandomGraphs = 400;

// Adds a GoogleTest failure unless RandomGraph(seed) agrees with the evaluator, both with its sizes
// symbolic and with them fixed.
void CheckRandomGraph(const std::shared_ptr<const Device>& device, int seed);
// The same for RandomControlGraph(seed), bit for bit, over several runs of one runner.
void CheckRandomControl(const std::shared_ptr<const Device>& device, int seed);

}  // namespace thimble
