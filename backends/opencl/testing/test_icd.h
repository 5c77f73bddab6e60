// An OpenCL driver for tests. It hands each call on to PoCL, but records it first, can make it
// fail, and acts the part of a driver with VA-API surfaces.
#pragma once

#include <CL/cl.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace thimble::opencl {

struct IcdCall {
  std::string name;
  const void* object = nullptr;  // The first argument, which for a command is its queue.
  const void* memory = nullptr;  // The first cl_mem that it names.

  // Whether it moves data between the host and a buffer or an image.
  bool is_host_transfer() const {
    return name.starts_with("clEnqueueRead") || name.starts_with("clEnqueueWrite") ||
           name.starts_with("clEnqueueMap");
  }
};

struct IcdSurface {
  size_t width = 0;
  size_t height = 0;
  std::vector<uint8_t> y;
  std::vector<uint8_t> uv;
};

// The driver reads and writes it under a lock, and a test while it makes no OpenCL call.
struct IcdState {
  // All but queries, retains and releases. With $THIMBLE_TEST_ICD_LOG set, each is also appended to
  // that file, as its name and its object.
  std::vector<IcdCall> calls;
  // The references to contexts, queues, memory, programs, kernels and events that callers hold.
  int references = 0;
  // Asked for by clCreateBuffer and not yet released. With $THIMBLE_TEST_ICD_PEAK set, that file
  // holds the peak.
  int64_t buffer_bytes = 0;
  int64_t peak_buffer_bytes = 0;
  // The commands and kernels' arguments that named a buffer which has sub-buffers.
  int uses_of_parents = 0;

  struct Failure {
    std::string call;  // Empty stands for any of those that are recorded.
    cl_int code = CL_OUT_OF_RESOURCES;
    int skip = 0;  // How many such calls go through first.
  };
  // It strikes once. A build that fails this way has the log "injected build log".
  std::optional<Failure> failure;

  std::string driver_version;                // Replaces PoCL's, if set.
  std::optional<size_t> kernel_group_limit;  // Replaces CL_KERNEL_WORK_GROUP_SIZE.

  void* va_display = nullptr;  // If set, the extension exists, and accepts this display.
  std::vector<IcdSurface> va_surfaces;
};

// Linking this function makes the test ICD the program's only driver, and that of its children.
IcdState& TestIcd();

}  // namespace thimble::opencl
