// What stands behind a Runner.
#pragma once

#include <memory>

#include "backends/dump/recorder.h"
#include "backends/executor.h"
#include "thimble/runtime.h"

namespace thimble {

struct RunnerState {
  static RunnerState& Of(Runner& runner) { return *runner.state_; }

  Executable executable;
  std::shared_ptr<const Device> device;  // Outlives the executor's queue.
  int threads;
  std::unique_ptr<DumpRecorder> recorder;  // Null unless it dumps.
  std::unique_ptr<Executor> executor;
};

}  // namespace thimble
