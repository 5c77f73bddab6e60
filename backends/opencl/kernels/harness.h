// The kernel harness on the first OpenCL device. Its Subjects() are that device with the kernels
// tuned as for a CPU, and as for a GPU with groups of at most 64 items and 16 KB of local memory.
#pragma once

#include <functional>
#include <string>

#include "backends/opencl/kernels/launch.h"
#include "backends/testing/kernel_harness.h"

namespace thimble::opencl {

// That small GPU, further changed by `adjust`. Ends the process if there is no driver.
Subject OpenSubject(std::string name, const std::function<void(DeviceTraits&)>& adjust);

}  // namespace thimble::opencl
