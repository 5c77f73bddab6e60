// How runners, sessions and trainers join a dump.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "backends/dump/recorder.h"
#include "thimble/dump.h"

namespace thimble {

// In both, a null `given` stands for Dumper::FromEnvironment().

// Starts a new graph in the dump. All runners that get the result write to that graph. `rank`
// takes the place of the device's id.
absl::StatusOr<std::shared_ptr<Dumper>> DumpAsOneGraph(std::shared_ptr<Dumper> given,
                                                       const Device& device,
                                                       std::optional<int64_t> rank = {});

// For a runner. Null if it is to dump nothing.
absl::StatusOr<std::unique_ptr<DumpRecorder>> RecorderFor(
    std::shared_ptr<Dumper> given, const std::shared_ptr<const Program>& program,
    const Device& device);

}  // namespace thimble
