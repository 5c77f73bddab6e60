#include "backends/opencl/opencl_queue.h"

#include <string>
#include <utility>

#include "backends/host_device.h"
#include "backends/opencl/copy.h"
#include "backends/opencl/device_step.h"

namespace thimble::opencl {
namespace {

bool IsComplete(const EventRef& event) {
  return Query<cl_int>(clGetEventInfo, event.get(), CL_EVENT_COMMAND_EXECUTION_STATUS)
             .value_or(CL_QUEUED) == CL_COMPLETE;
}

}  // namespace

ClQueue::ClQueue(std::shared_ptr<const Context> context, int threads)
    : stream_(std::move(context)), faults_(stream_.context()), host_steps_(*this, threads) {}

absl::StatusOr<std::unique_ptr<Command>> ClQueue::CreateCommand(const KernelCall& call) {
  if (IsCollective(call)) return MakeIdleCommand();
  absl::StatusOr<std::unique_ptr<Command>> command = MakeDeviceStep(call, stream_, faults_);
  if (!absl::IsUnimplemented(command.status())) return command;
  return host_steps_.Make(call, std::string(command.status().message()));
}

absl::Status ClQueue::CopyIn(const Tensor& from, Address to) {
  if (!from.is_remote()) host_tensors_.push_back(from);
  return EnqueueCopy(stream_, from.dtype(), from.shape(), Elements::Of(from), {to});
}

absl::Status ClQueue::CopyOut(Address from, Tensor& to) {
  if (!to.is_remote()) host_tensors_.push_back(to);
  return EnqueueCopy(stream_, to.dtype(), to.shape(), {from}, Elements::Of(to));
}

absl::Status ClQueue::Flush() {
  RETURN_IF_ERROR(stream_.Flush());
  // A caller who waits on events alone never calls Wait.
  while (!runs_.empty() && IsComplete(runs_.front().done)) runs_.pop_front();
  if (!host_tensors_.empty()) runs_.push_back({stream_.done(), std::exchange(host_tensors_, {})});
  return absl::OkStatus();
}

absl::Status ClQueue::Wait() {
  // The read of the fault words follows the run, so that the host sleeps only once.
  const absl::Status fetched = stream_.is_open() ? absl::OkStatus() : faults_.Fetch(stream_.done());
  absl::Status status = stream_.Wait();
  status.Update(fetched);
  host_tensors_.clear();
  runs_.clear();
  return status;
}

}  // namespace thimble::opencl
