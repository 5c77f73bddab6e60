// Puts commands on a context's queue so that they run one after another, whatever kind it is.
#pragma once

#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "backends/opencl/context.h"
#include "backends/opencl/handles.h"

namespace thimble::opencl {

// Commands come in batches, each of which starts after all that is on the queue by then. One thread
// uses it at a time.
class Stream {
 public:
  // Calls a clEnqueue function with the queue and with the last three arguments.
  using Call = absl::FunctionRef<cl_int(cl_command_queue, cl_uint, const cl_event*, cl_event*)>;

  explicit Stream(std::shared_ptr<const Context> context) : context_(std::move(context)) {}
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() { Wait().IgnoreError(); }

  const Context& context() const { return *context_; }

  // The next batch also waits for these, in place of any that were named before.
  void StartAfter(absl::Span<const cl_event> events);
  // The next command also waits for this, whose queue has been flushed.
  void AlsoAfter(EventRef event) { waits_.push_back(std::move(event)); }
  // From the next batch on, the commands' events hold times.
  void SetProfiling(bool on) { wants_times_ = on; }
  bool is_timed() const { return is_open_ ? is_timed_ : wants_times_; }

  // Whether a batch has begun and not ended.
  bool is_open() const { return is_open_; }

  // `name` is that of the function, for errors.
  absl::Status Enqueue(std::string_view name, Call call, EventRef* event = nullptr);
  // An event for other queues to wait on, which is complete when all commands so far are.
  absl::StatusOr<EventRef> Mark();
  // Acquires a plane of a VA-API surface until the end of the batch.
  absl::Status Acquire(cl_mem plane);

  // Ends the batch, which may be empty, and has the device start on it.
  absl::Status Flush();
  // Complete when the last batch that was ended is. Null if that could not be enqueued.
  const EventRef& done() const { return done_; }
  // Ends any batch. Even after an error, the device is done with the memory that it named.
  absl::Status Wait();

 private:
  absl::Status Open();
  absl::Status Close();

  std::shared_ptr<const Context> context_;
  // Timed batches go here if the context's queue keeps no times, and that queue waits for them.
  QueueRef timed_queue_;
  cl_command_queue queue_ = nullptr;  // That of the present batch.
  bool wants_times_ = false;
  bool is_timed_ = false;
  bool is_open_ = false;
  bool is_busy_ = false;

  std::vector<EventRef> waits_;  // What the next command must wait for.
  std::vector<cl_event> wait_list_;
  std::vector<MemoryRef> acquired_;
  EventRef done_;
};

}  // namespace thimble::opencl
