// Measures tests: in turns, with their answers judged, or in a search for the largest batch.
#pragma once

#include <string>

#include "absl/types/span.h"
#include "tools/bench/config.h"
#include "tools/bench/launcher.h"
#include "tools/bench/result.h"
#include "tools/bench/workspace.h"

namespace thimble {

struct BenchTrial {
  BenchTest test;
  // The same for tests that have the same model and the same files of inputs and outputs.
  std::string question;
  // Arrives with everything but the measurement, unless it is stored or has failed already.
  BenchResult result;
};

// Completes each result. A stored one is not measured again, but can still fail, if the others'
// answers show that it was wrong.
void RunTrials(absl::Span<BenchTrial> trials, BenchLauncher& launcher,
               const BenchWorkspace& workspace);

}  // namespace thimble
