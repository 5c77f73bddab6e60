// Shares the caller's OpenCL context, queue, memory and events. docs/opencl.md has a tour.
//
// Every handle that is passed in is retained for as long as Thimble needs it, so the caller may
// release its own reference at any time.
#pragma once

#include <CL/cl.h>

#include <cstdint>
#include <memory>
#include <type_traits>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "thimble/remote.h"  // IWYU pragma: export

namespace thimble::opencl {

// With a new in-order queue. A null `device` stands for the context's first.
absl::StatusOr<RemoteContext> WrapContext(cl_context context, cl_device_id device = nullptr);
// Runs and copies go on `queue`, which may be out of order. Each starts after all that was enqueued
// before it.
absl::StatusOr<RemoteContext> WrapQueue(cl_command_queue queue);
// On the device that shares surfaces with a VADisplay, which must outlive the context.
absl::StatusOr<RemoteContext> WrapVaDisplay(void* display);

// The handles among their parameters, which last as long as the argument does.
cl_context ContextHandle(const RemoteContext& context);
cl_command_queue QueueHandle(const RemoteContext& context);
cl_mem MemoryHandle(const RemoteTensor& tensor);

// A dense tensor at the start of a buffer or sub-buffer. It cannot grow.
absl::StatusOr<RemoteTensor> WrapBuffer(const RemoteContext& context, cl_mem buffer, DType dtype,
                                        Ints shape);
// A 2D image of any row pitch as [1, height, width, channels], with the values as they are stored:
// CL_UNORM_INT8 gives u8. A run copies it into a buffer on the device.
absl::StatusOr<RemoteTensor> WrapImage(const RemoteContext& context, cl_mem image);

struct Nv12Planes {
  RemoteTensor y;   // u8[1, height, width, 1]
  RemoteTensor uv;  // u8[1, height / 2, width / 2, 2]
};

// The planes of a VASurfaceID, as images that each run or copy acquires and then releases. The
// context must be for the surface's display, and the surface must outlive the tensors.
absl::StatusOr<Nv12Planes> WrapNv12Surface(const RemoteContext& context, uint32_t surface);

// A reference to an event, which copies share.
class Event {
 public:
  // Adds a reference of its own.
  explicit Event(cl_event event);

  cl_event get() const { return event_.get(); }
  absl::Status Wait() const;

 private:
  std::shared_ptr<std::remove_pointer_t<cl_event>> event_;
};

// As Runner::Run, but returns at once. The run starts after the events of `after`, and its outputs
// are ready when the returned event is complete. Until then, the memory of borrowed host tensors
// must last, and that of all inputs stay as it is. Several runs may be under way.
//
// Runner::Wait reports what the device meets in the data, such as an index out of range. The call
// does wait for earlier work if the inputs have new shapes, or if the runner has host steps.
absl::StatusOr<Event> Enqueue(Runner& runner, absl::Span<const Tensor> inputs,
                              absl::Span<Tensor> outputs, absl::Span<const cl_event> after = {});

}  // namespace thimble::opencl
