#include "backends/opencl/stream.h"

#include <algorithm>
#include <utility>

namespace thimble::opencl {

void Stream::StartAfter(absl::Span<const cl_event> events) {
  waits_.clear();
  for (cl_event event : events) waits_.push_back(EventRef::Retain(event));
}

absl::Status Stream::Open() {
  queue_ = context_->queue();
  is_timed_ = wants_times_;
  if (is_timed_) {
    ASSIGN_OR_RETURN(
        const auto properties,
        Query<cl_command_queue_properties>(clGetCommandQueueInfo, queue_, CL_QUEUE_PROPERTIES));
    if ((properties & CL_QUEUE_PROFILING_ENABLE) == 0) {
      if (!timed_queue_) {
        ASSIGN_OR_RETURN(timed_queue_, context_->CreateQueue(CL_QUEUE_PROFILING_ENABLE));
      }
      queue_ = timed_queue_.get();
    }
  }
  if (context_->is_out_of_order() || queue_ != context_->queue()) {
    cl_event earlier = nullptr;
    RETURN_IF_ERROR(Check(clEnqueueMarkerWithWaitList(context_->queue(), 0, nullptr, &earlier),
                          "clEnqueueMarkerWithWaitList"));
    waits_.push_back(EventRef::Adopt(earlier));
    // One queue may wait for another only once that one is flushed.
    RETURN_IF_ERROR(Check(clFlush(context_->queue()), "clFlush"));
  }
  is_open_ = true;
  is_busy_ = true;
  done_ = {};
  return absl::OkStatus();
}

absl::Status Stream::Enqueue(std::string_view name, Call call, EventRef* event) {
  if (!is_open_) RETURN_IF_ERROR(Open());
  wait_list_.clear();
  for (const EventRef& wait : waits_) wait_list_.push_back(wait.get());
  // Events cost time, and an in-order queue needs none.
  const bool is_chained = context_->is_out_of_order();
  cl_event raw = nullptr;
  RETURN_IF_ERROR(
      Check(call(queue_, wait_list_.size(), waits_.empty() ? nullptr : wait_list_.data(),
                 is_chained || event != nullptr ? &raw : nullptr),
            name));
  EventRef made = EventRef::Adopt(raw);
  waits_.clear();
  if (is_chained) waits_.push_back(made);
  if (event != nullptr) *event = std::move(made);
  return absl::OkStatus();
}

absl::StatusOr<EventRef> Stream::Mark() {
  EventRef mark;
  RETURN_IF_ERROR(Enqueue("clEnqueueMarkerWithWaitList", clEnqueueMarkerWithWaitList, &mark));
  RETURN_IF_ERROR(Check(clFlush(queue_), "clFlush"));
  return mark;
}

absl::Status Stream::Acquire(cl_mem plane) {
  if (std::ranges::count(acquired_, plane, &MemoryRef::get) > 0) return absl::OkStatus();
  RETURN_IF_ERROR(Enqueue("clEnqueueAcquireVA_APIMediaSurfacesINTEL",
                          [&](cl_command_queue queue, auto... events) {
                            return context_->va()->acquire(queue, 1, &plane, events...);
                          }));
  acquired_.push_back(MemoryRef::Retain(plane));
  return absl::OkStatus();
}

absl::Status Stream::Close() {
  absl::Status status;
  for (const MemoryRef& plane : std::exchange(acquired_, {})) {
    status.Update(Enqueue("clEnqueueReleaseVA_APIMediaSurfacesINTEL",
                          [&, raw = plane.get()](cl_command_queue queue, auto... events) {
                            return context_->va()->release(queue, 1, &raw, events...);
                          }));
  }
  RETURN_IF_ERROR(Enqueue("clEnqueueMarkerWithWaitList", clEnqueueMarkerWithWaitList, &done_));
  RETURN_IF_ERROR(Check(clFlush(queue_), "clFlush"));
  if (queue_ != context_->queue()) {
    cl_event timed = done_.get();
    RETURN_IF_ERROR(Check(clEnqueueBarrierWithWaitList(context_->queue(), 1, &timed, nullptr),
                          "clEnqueueBarrierWithWaitList"));
  }
  return status;
}

absl::Status Stream::Flush() {
  absl::Status status = Close();
  is_open_ = false;
  waits_.clear();
  return status;
}

absl::Status Stream::Wait() {
  absl::Status status = is_open_ ? Flush() : absl::OkStatus();
  if (!std::exchange(is_busy_, false)) return status;
  if (done_) status.Update(Await(done_));
  if (!done_ || !status.ok()) {
    if (timed_queue_) status.Update(Check(clFinish(timed_queue_.get()), "clFinish"));
    status.Update(Check(clFinish(context_->queue()), "clFinish"));
  }
  return status;
}

}  // namespace thimble::opencl
