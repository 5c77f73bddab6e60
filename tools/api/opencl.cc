#include "thimble/opencl.h"

#include <map>
#include <mutex>
#include <utility>

#include "backends/host_device.h"
#include "backends/opencl/discovery.h"
#include "backends/opencl/kernels/opencl_target.h"
#include "backends/opencl/opencl_device.h"
#include "backends/opencl/opencl_queue.h"
#include "ir/status.h"
#include "tools/api/devices.h"
#include "tools/api/executable_state.h"
#include "tools/api/no_throw.h"
#include "tools/api/runner_state.h"

namespace thimble::opencl {
namespace {

std::vector<DeviceInfo> List() {
  std::vector<DeviceInfo> infos;
  for (cl_device_id device : Devices()) {
    const DeviceFacts facts = FactsOf(device);
    infos.push_back({absl::StrCat("opencl:", infos.size()), facts.ToString(), facts.platform,
                     facts.product, facts.driver, facts.memory_bytes});
  }
  return infos;
}

absl::StatusOr<std::shared_ptr<const Device>> OpenDefault(int index, std::string_view name) {
  // Weak, so that no driver is called while the process exits.
  static std::mutex mutex;
  static auto& defaults = *new std::map<cl_device_id, std::weak_ptr<const Context>>();
  ASSIGN_OR_RETURN(cl_device_id device, FindDevice(index));
  const std::scoped_lock lock(mutex);
  std::shared_ptr<const Context> context = defaults[device].lock();
  if (context == nullptr) {
    ASSIGN_OR_RETURN(DeviceOptions options, DeviceOptions::FromEnvironment());
    ASSIGN_OR_RETURN(context, Context::OnDevice(device, std::move(options)));
    defaults[device] = context;
  }
  return std::make_shared<const ClDevice>(NamedContext{std::move(context), std::string(name)});
}

absl::StatusOr<int64_t> TypicalScratch(const KernelCall& call) {
  return opencl::ScratchOn(call, {.has_doubles = true});
}

constexpr OpenClBackend kBackend = {OpenClTarget, List, OpenDefault, TypicalScratch};

// Before the initialisers of the caller's own statics, which may open a device.
[[gnu::constructor(102)]] void Register() { SetOpenClBackend(&kBackend); }

template <typename Make, typename... Handles>
absl::StatusOr<RemoteContext> Wrap(Make make, Handles... handles) {
  return NoThrow([&]() -> absl::StatusOr<RemoteContext> {
    ASSIGN_OR_RETURN(DeviceOptions options, DeviceOptions::FromEnvironment());
    ASSIGN_OR_RETURN(auto context, make(handles..., std::move(options)));
    return RemoteContext::Of(DeviceOf(std::move(context)));
  });
}

// OpenCL's are the only remote devices.
const NamedContext& Named(const RemoteContext& context) {
  return static_cast<const ClDevice&>(*context.device()).named();
}

absl::StatusOr<RemoteTensor> ToRemote(const absl::StatusOr<Tensor>& tensor) {
  return tensor.ok() ? RemoteTensor::From(*tensor) : tensor.status();
}

absl::Status CheckEvents(absl::Span<const cl_event> events, const Context& context) {
  for (cl_event event : events) {
    if (event == nullptr) return NullHandleError();
    ASSIGN_OR_RETURN(cl_context owner, Query<cl_context>(clGetEventInfo, event, CL_EVENT_CONTEXT));
    if (owner != context.handle()) return Invalid("a cl_event belongs to another context");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<RemoteContext> WrapContext(cl_context context, cl_device_id device) {
  return Wrap(Context::FromHandle, context, device);
}

absl::StatusOr<RemoteContext> WrapQueue(cl_command_queue queue) {
  return Wrap(Context::FromQueue, queue);
}
absl::StatusOr<RemoteContext> WrapVaDisplay(void* display) {
  return Wrap(Context::FromVaDisplay, display);
}

cl_context ContextHandle(const RemoteContext& context) { return Named(context).context->handle(); }
cl_command_queue QueueHandle(const RemoteContext& context) {
  return Named(context).context->queue();
}

cl_mem MemoryHandle(const RemoteTensor& tensor) {
  const DeviceMemory* memory = DeviceMemory::Of(tensor);
  return memory == nullptr ? nullptr : memory->object().handle.get();
}

absl::StatusOr<RemoteTensor> WrapBuffer(const RemoteContext& context, cl_mem buffer, DType dtype,
                                        Ints shape) {
  return NoThrow(
      [&] { return ToRemote(TensorOverBuffer(Named(context), buffer, dtype, std::move(shape))); });
}

absl::StatusOr<RemoteTensor> WrapImage(const RemoteContext& context, cl_mem image) {
  return NoThrow([&] { return ToRemote(TensorOverImage(Named(context), image)); });
}

absl::StatusOr<Nv12Planes> WrapNv12Surface(const RemoteContext& context, uint32_t surface) {
  return NoThrow([&]() -> absl::StatusOr<Nv12Planes> {
    ASSIGN_OR_RETURN(RemoteTensor y, ToRemote(TensorOverVaPlane(Named(context), surface, 0)));
    ASSIGN_OR_RETURN(RemoteTensor uv, ToRemote(TensorOverVaPlane(Named(context), surface, 1)));
    if (y.dtype() != DType::kU8 || y.shape().back() != 1 || uv.dtype() != DType::kU8 ||
        uv.shape().back() != 2) {
      return Invalid("the surface is not NV12: its planes are ", y.type(), " and ", uv.type());
    }
    return Nv12Planes{std::move(y), std::move(uv)};
  });
}

Event::Event(cl_event event) {
  if (event != nullptr && clRetainEvent(event) == CL_SUCCESS) event_ = {event, clReleaseEvent};
}

absl::Status Event::Wait() const {
  return event_ == nullptr ? NullHandleError() : Await(EventRef::Retain(get()));
}

absl::StatusOr<Event> Enqueue(Runner& runner, absl::Span<const Tensor> inputs,
                              absl::Span<Tensor> outputs, absl::Span<const cl_event> after) {
  return NoThrow([&]() -> absl::StatusOr<Event> {
    const RunnerState& state = RunnerState::Of(runner);
    auto* queue = dynamic_cast<ClQueue*>(&state.executor->queue());
    if (queue == nullptr) return Invalid("the runner is not on an OpenCL device");
    Stream& stream = queue->stream();
    RETURN_IF_ERROR(CheckEvents(after, stream.context()));
    const ExecutableState& executable = ExecutableState::Of(state.executable);
    // The values that decide a shape are read here, and on the device may not be there yet.
    for (const auto& [index, value] : executable.fixed_inputs) {
      if (index >= inputs.size() || !inputs[index].is_remote()) continue;
      for (cl_event event : after) RETURN_IF_ERROR(Await(EventRef::Retain(event)));
    }
    RETURN_IF_ERROR(executable.CheckFixedInputs(inputs));
    stream.StartAfter(after);
    const absl::Status started = state.executor->Start(inputs, outputs);
    stream.StartAfter({});
    RETURN_IF_ERROR(started);
    return Event(stream.done().get());
  });
}

}  // namespace thimble::opencl
