// One device within one OpenCL context, with the queue that its work goes on.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "backends/device.h"
#include "backends/opencl/handles.h"
#include "backends/opencl/kernels/launch.h"
#include "backends/opencl/options.h"
#include "backends/opencl/program_cache.h"
#include "backends/opencl/va_sharing.h"

namespace thimble::opencl {

// The error for a null handle from the caller.
absl::Status NullHandleError();

// Thread-safe. It retains the handles that it is given.
class Context {
 public:
  using Result = absl::StatusOr<std::shared_ptr<const Context>>;

  static Result OnDevice(cl_device_id device, DeviceOptions options);
  // A null `device` stands for the context's first.
  static Result FromHandle(cl_context context, cl_device_id device, DeviceOptions options);
  static Result FromQueue(cl_command_queue queue, DeviceOptions options);
  static Result FromVaDisplay(void* display, DeviceOptions options);

  cl_context handle() const { return handle_.get(); }
  cl_device_id device() const { return device_; }
  cl_command_queue queue() const { return queue_.get(); }
  bool is_out_of_order() const { return is_out_of_order_; }
  // For clearing and mapping new memory and the like, which must not wait behind the caller's work.
  cl_command_queue side_queue() const { return side_queue_.get(); }

  const DeviceOptions& options() const { return options_; }
  const DeviceTraits& traits() const { return traits_; }
  const MemoryTraits& memory() const { return memory_; }
  ProgramCache& programs() const { return programs_; }
  // Set if the context was made for a VA-API display.
  const std::optional<VaFunctions>& va() const { return va_; }

  absl::StatusOr<QueueRef> CreateQueue(cl_command_queue_properties properties) const;
  // Its contents are undefined.
  absl::StatusOr<MemoryRef> CreateBuffer(int64_t bytes, cl_mem_flags flags = 0) const;
  // Zeroes bytes that no enqueued command uses, and returns when that is done.
  absl::Status Clear(cl_mem buffer, int64_t offset, int64_t bytes) const;

 private:
  Context(cl_context context, cl_device_id device, DeviceOptions options);
  // A null `queue` stands for a new one.
  static Result Create(cl_context context, cl_device_id device, cl_command_queue queue,
                       DeviceOptions options);
  absl::Status ReadDevice();

  ContextRef handle_;
  cl_device_id device_;
  QueueRef queue_;
  QueueRef side_queue_;
  bool is_out_of_order_ = false;
  DeviceOptions options_;
  DeviceTraits traits_;
  MemoryTraits memory_;
  std::optional<VaFunctions> va_;
  mutable ProgramCache programs_;
};

}  // namespace thimble::opencl
