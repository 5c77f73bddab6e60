#include "backends/opencl/opencl_queue.h"

#include <string>
#include <utility>

#include "backends/host_device.h"
#include "backends/opencl/device_step.h"

namespace thimble::opencl {
namespace {

bool IsComplete(const EventRef& event) {
  return Query<cl_int>(clGetEventInfo, event.get(), CL_EVENT_COMMAND_EXECUTION_STATUS)
             .value_or(CL_QUEUED) == CL_COMPLETE;
}

}  // namespace

absl::StatusOr<int64_t> ScratchOn(const KernelCall& call, const DeviceTraits& device) {
  if (IsCollective(call)) return 0;
  const absl::StatusOr<Launches> launches = PlanLaunches(call, device);
  // The host then does the step, in its own memory.
  if (absl::IsUnimplemented(launches.status())) return 0;
  RETURN_IF_ERROR(launches.status());
  return launches->scratch_bytes;
}

ClQueue::ClQueue(NamedContext owner, const QueueOptions& options)
    : owner_(std::move(owner)),
      options_(options),
      stream_(owner_.context),
      channel_(stream_),
      faults_(stream_.context(), options.account),
      host_steps_(*this, options.threads) {}

ClQueue::~ClQueue() {
  stream_.Wait().IgnoreError();
  channel_.Wait().IgnoreError();
}

absl::StatusOr<std::unique_ptr<Command>> ClQueue::CreateCommand(const KernelCall& call) {
  if (IsCollective(call)) return MakeIdleCommand();
  absl::StatusOr<std::unique_ptr<Command>> command = MakeDeviceStep(call, stream_, faults_);
  if (!absl::IsUnimplemented(command.status())) return command;
  return host_steps_.Make(call, std::string(command.status().message()));
}

absl::StatusOr<int64_t> ClQueue::ScratchBytes(const KernelCall& call) {
  return ScratchOn(call, stream_.context().traits());
}

absl::Status ClQueue::Copy(const Tensor& tensor, const Elements& from, const Elements& to) {
  if (!tensor.is_remote()) held_.push_back(tensor);
  const auto passage = [&](int64_t bytes) -> absl::StatusOr<Address> {
    if (options_.has_budget) {
      ASSIGN_OR_RETURN(Tensor host, Tensor::Zeros(DType::kU8, {bytes}));
      held_.push_back(std::move(host));
    } else {
      ASSIGN_OR_RETURN(auto memory, DeviceMemory::Reserve(owner_, bytes, options_.account));
      held_.push_back(Tensor::In(DType::kU8, {bytes}, std::move(memory)));
    }
    return Elements::Of(held_.back()).first;
  };
  return EnqueueCopy(stream_, tensor.dtype(), tensor.shape(), from, to, passage);
}

absl::Status ClQueue::CopyIn(const Tensor& from, Address to) {
  return Copy(from, Elements::Of(from), {to});
}

absl::Status ClQueue::CopyOut(Address from, Tensor& to) {
  return Copy(to, {from}, Elements::Of(to));
}

absl::Status ClQueue::Flush() {
  RETURN_IF_ERROR(stream_.Flush());
  // A caller who waits on events alone never calls Wait.
  while (!runs_.empty() && IsComplete(runs_.front().done)) runs_.pop_front();
  if (!held_.empty()) runs_.push_back({stream_.done(), std::exchange(held_, {})});
  return absl::OkStatus();
}

absl::Status ClQueue::Wait() {
  // The read of the fault words follows the run, so that the host sleeps only once.
  const absl::Status fetched = stream_.is_open() ? absl::OkStatus() : faults_.Fetch(stream_.done());
  absl::Status status = stream_.Wait();
  status.Update(channel_.Wait());
  status.Update(fetched);
  held_.clear();
  runs_.clear();
  return status;
}

}  // namespace thimble::opencl
