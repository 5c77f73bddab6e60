// A step that runs as kernels on the device.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "backends/device.h"
#include "backends/opencl/fault_words.h"
#include "backends/opencl/stream.h"

namespace thimble::opencl {

// An Unimplemented error says why the device cannot do it. `stream` and `faults` must outlive the
// command.
absl::StatusOr<std::unique_ptr<Command>> MakeDeviceStep(const KernelCall& call, Stream& stream,
                                                        FaultWords& faults);

}  // namespace thimble::opencl
