#include "backends/opencl/side_channel.h"

#include <utility>

namespace thimble::opencl {

absl::StatusOr<int> SideChannel::Start(Address from, Address to, int64_t bytes) {
  if (!queue_) {
    ASSIGN_OR_RETURN(queue_, stream_->context().CreateQueue(0));
  }
  ASSIGN_OR_RETURN(const EventRef mark, stream_->Mark());
  cl_event after = mark.get();
  cl_event done = nullptr;
  is_busy_ = true;
  if (from.host != nullptr) {
    RETURN_IF_ERROR(
        Check(clEnqueueWriteBuffer(queue_.get(), static_cast<cl_mem>(to.block), CL_FALSE, to.offset,
                                   bytes, from.host, 1, &after, &done),
              "clEnqueueWriteBuffer"));
  } else {
    RETURN_IF_ERROR(
        Check(clEnqueueReadBuffer(queue_.get(), static_cast<cl_mem>(from.block), CL_FALSE,
                                  from.offset, bytes, to.host, 1, &after, &done),
              "clEnqueueReadBuffer"));
  }
  done_.push_back(EventRef::Adopt(done));
  RETURN_IF_ERROR(Check(clFlush(queue_.get()), "clFlush"));
  return static_cast<int>(done_.size()) - 1;
}

absl::Status SideChannel::Join(int ticket) {
  stream_->AlsoAfter(done_[ticket]);
  return absl::OkStatus();
}

absl::Status SideChannel::EndRun() {
  if (!done_.empty()) stream_->AlsoAfter(done_.back());
  done_.clear();
  return absl::OkStatus();
}

absl::Status SideChannel::Wait() {
  if (!std::exchange(is_busy_, false)) return absl::OkStatus();
  return Check(clFinish(queue_.get()), "clFinish");
}

}  // namespace thimble::opencl
