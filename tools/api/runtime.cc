#include "thimble/runtime.h"

#include <algorithm>
#include <utility>

#include "backends/cpu/cpu_device.h"
#include "backends/executor.h"
#include "ir/status.h"
#include "tools/api/executable_state.h"
#include "tools/api/no_throw.h"

namespace thimble {

std::string_view Version() { return "0.1.0"; }

std::vector<DeviceInfo> ListDevices() {
  std::vector<DeviceInfo> devices;
  if (const auto cpu = OpenCpuDevice(); cpu.ok()) devices.push_back({"cpu", (*cpu)->description()});
  return devices;
}

absl::StatusOr<std::shared_ptr<const Device>> OpenDevice(std::string_view name) {
  if (name != "cpu") {
    return absl::NotFoundError(absl::StrCat("there is no device '", name, "'; expected 'cpu'"));
  }
  return OpenCpuDevice();
}

absl::StatusOr<std::shared_ptr<const Device>> DeviceOrCpu(std::shared_ptr<const Device> device) {
  if (device != nullptr) return device;
  return OpenCpuDevice();
}

absl::Status CheckThreadCount(int threads) {
  if (threads >= 0 && threads <= kMaxThreads) return absl::OkStatus();
  return Invalid("expected 1 to ", kMaxThreads, " threads, or 0 for every core, but got ", threads);
}

absl::StatusOr<std::vector<Tensor>> CopyTensors(absl::Span<const Tensor> tensors) {
  std::vector<Tensor> copies;
  for (const Tensor& tensor : tensors) {
    ASSIGN_OR_RETURN(Tensor copy, Tensor::Zeros(tensor.dtype(), tensor.shape()));
    std::copy_n(tensor.data(), tensor.byte_size(), copy.data());
    copies.push_back(std::move(copy));
  }
  return copies;
}

absl::Status ExecutableState::CheckFixedInputs(absl::Span<const Tensor> inputs) const {
  for (const auto& [index, value] : fixed_inputs) {
    if (index >= inputs.size() || inputs[index] == value) continue;
    return absl::FailedPreconditionError(
        absl::StrCat("input '", program->plan.signature.inputs[index].name,
                     "' decides a shape or an axis, and differs from the value that was compiled "
                     "in; compile again, or use a Session"));
  }
  return absl::OkStatus();
}

Executable::Executable(std::shared_ptr<const ExecutableState> state) : state_(std::move(state)) {}

absl::Span<const TensorInfo> Executable::inputs() const {
  return state_->program->plan.signature.inputs;
}

absl::Span<const TensorInfo> Executable::outputs() const {
  return state_->program->plan.signature.outputs;
}

const DimValues& Executable::dims() const { return state_->dims; }
const DimValues& Executable::max_dims() const { return state_->program->plan.bounds; }
int64_t Executable::weight_bytes() const { return state_->program->plan.weight_bytes; }

struct Runner::State {
  Executable executable;
  std::shared_ptr<const Device> device;  // Outlives the executor's queue.
  int threads;
  std::unique_ptr<Executor> executor;
};

absl::StatusOr<Runner> Runner::Create(const Executable& executable, const RunnerOptions& options) {
  return NoThrow([&]() -> absl::StatusOr<Runner> {
    RETURN_IF_ERROR(CheckThreadCount(options.threads));
    const int threads =
        options.threads > 0 ? options.threads : std::min(AvailableCores(), kMaxThreads);
    ASSIGN_OR_RETURN(auto device, DeviceOrCpu(options.device));
    ASSIGN_OR_RETURN(auto executor,
                     Executor::Create(ExecutableState::Of(executable).program, *device, threads));
    return Runner(std::make_unique<State>(
        State{executable, std::move(device), threads, std::move(executor)}));
  });
}

Runner::Runner(std::unique_ptr<State> state) : state_(std::move(state)) {}
Runner::Runner(Runner&&) noexcept = default;
Runner& Runner::operator=(Runner&&) noexcept = default;
Runner::~Runner() = default;

absl::StatusOr<absl::Span<const Tensor>> Runner::Run(absl::Span<const Tensor> inputs) {
  return NoThrow([&]() -> absl::StatusOr<absl::Span<const Tensor>> {
    RETURN_IF_ERROR(ExecutableState::Of(state_->executable).CheckFixedInputs(inputs));
    return state_->executor->Run(inputs);
  });
}

absl::StatusOr<TensorMap> Runner::Run(const TensorMap& inputs) {
  return NoThrow([&]() -> absl::StatusOr<TensorMap> {
    ASSIGN_OR_RETURN(const auto ordered, OrderInputs(state_->executable.inputs(), inputs));
    ASSIGN_OR_RETURN(const auto views, Run(ordered));
    ASSIGN_OR_RETURN(auto outputs, CopyTensors(views));
    TensorMap named;
    for (size_t i = 0; i < outputs.size(); ++i) {
      named.emplace(state_->executable.outputs()[i].name, std::move(outputs[i]));
    }
    return named;
  });
}

int Runner::threads() const { return state_->threads; }

int64_t Runner::planned_bytes() const {
  return state_->executable.weight_bytes() + state_->executor->arena_bytes();
}

void Runner::SetProfiling(bool on) { state_->executor->SetProfiling(on); }

std::vector<StepProfile> Runner::Profile() const {
  const std::vector<Step>& steps = ExecutableState::Of(state_->executable).program->plan.steps;
  const absl::Span<const StepTime> times = state_->executor->step_times();
  std::vector<StepProfile> profile;
  for (size_t i = 0; i < times.size(); ++i) {
    if (times[i].runs == 0) continue;
    TensorType result = steps[i].outputs.front().type;
    for (Dim& dim : result.shape) dim = dim.Substitute(state_->executor->dims());
    const auto runs = static_cast<double>(times[i].runs);
    profile.push_back({.kernel = steps[i].kernel,
                       .nodes = steps[i].origins,
                       .result = std::move(result),
                       .seconds = times[i].seconds / runs,
                       .flops = times[i].flops / runs});
  }
  return profile;
}

}  // namespace thimble
