#include "thimble/runtime.h"

#include <algorithm>
#include <utility>

#include "backends/cpu/cpu_device.h"
#include "backends/executor.h"
#include "ir/footprint.h"
#include "ir/state.h"
#include "ir/status.h"
#include "tools/api/dump_graphs.h"
#include "tools/api/executable_state.h"
#include "tools/api/no_throw.h"
#include "tools/api/runner_state.h"
#include "tools/api/state_store.h"

namespace thimble {

std::string_view Version() { return "0.1.0"; }

absl::Status CheckThreadCount(int threads) {
  if (threads >= 0 && threads <= kMaxThreads) return absl::OkStatus();
  return Invalid("expected 1 to ", kMaxThreads, " threads, or 0 for every core, but got ", threads);
}

int ThreadsOrCores(int threads) {
  return threads > 0 ? threads : std::min(AvailableCores(), kMaxThreads);
}

absl::StatusOr<std::vector<Tensor>> CopyTensors(absl::Span<const Tensor> tensors) {
  std::vector<Tensor> copies;
  for (const Tensor& tensor : tensors) {
    ASSIGN_OR_RETURN(Tensor copy, Tensor::Zeros(tensor.dtype(), tensor.shape()));
    RETURN_IF_ERROR(tensor.CopyTo(copy));
    copies.push_back(std::move(copy));
  }
  return copies;
}

absl::Status ExecutableState::CheckFixedInputs(absl::Span<const Tensor> inputs) const {
  for (const auto& [index, value] : fixed_inputs) {
    if (index >= inputs.size()) continue;
    const Tensor& input = inputs[index];
    if (input.is_plain() && input == value) continue;
    ASSIGN_OR_RETURN(const Tensor plain, input.ToPlain());
    if (plain == value) continue;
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

absl::Span<const StateLink> Executable::state() const {
  return state_->program->plan.signature.state;
}

const std::shared_ptr<const Device>& Executable::device() const { return state_->device; }
const DimValues& Executable::dims() const { return state_->dims; }
const DimValues& Executable::max_dims() const { return state_->program->plan.bounds; }
int64_t Executable::weight_bytes() const { return state_->program->plan.weight_bytes; }

std::optional<int64_t> Executable::memory_budget() const {
  const std::optional<Budget>& budget = state_->program->plan.budget;
  return budget ? std::optional(budget->bytes) : std::nullopt;
}

absl::StatusOr<Runner> Runner::Create(const Executable& executable, const RunnerOptions& options) {
  return NoThrow([&]() -> absl::StatusOr<Runner> {
    RETURN_IF_ERROR(CheckThreadCount(options.threads));
    const std::optional<Budget>& budget = ExecutableState::Of(executable).program->plan.budget;
    int threads = ThreadsOrCores(options.threads);
    if (budget && options.threads == 0) threads = std::min(threads, budget->threads);
    const std::shared_ptr<const Device>& bound = executable.device();
    ASSIGN_OR_RETURN(auto device, DeviceOrCpu(options.device ? options.device : bound));
    if (bound != nullptr && !device->memory().is_host() &&
        device->memory().space != bound->memory().space) {
      return Invalid("the executable is bound to another context");
    }
    ASSIGN_OR_RETURN(auto executor,
                     Executor::Create(ExecutableState::Of(executable).program, *device, threads));
    ASSIGN_OR_RETURN(auto recorder,
                     RecorderFor(options.dump, ExecutableState::Of(executable).program, *device));
    executor->SetObserver(recorder.get());
    return Runner(std::make_unique<RunnerState>(RunnerState{
        executable, std::move(device), threads, std::move(recorder), std::move(executor)}));
  });
}

Runner::Runner(std::unique_ptr<RunnerState> state) : state_(std::move(state)) {}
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

absl::Status Runner::Run(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) {
  return NoThrow([&]() -> absl::Status {
    RETURN_IF_ERROR(ExecutableState::Of(state_->executable).CheckFixedInputs(inputs));
    return state_->executor->Run(inputs, outputs);
  });
}

absl::StatusOr<State> Runner::CreateState() const {
  return NoThrow([&] {
    const Executable& executable = state_->executable;
    std::vector<ModelPort> inputs;
    for (const auto& [name, type] : executable.inputs()) inputs.push_back({name, type});
    return StateStore::Create(state_->device, std::move(inputs), executable.state(), {});
  });
}

absl::StatusOr<TensorMap> Runner::Run(const TensorMap& inputs, State& state) {
  return NoThrow([&]() -> absl::StatusOr<TensorMap> {
    const Signature& signature = ExecutableState::Of(state_->executable).program->plan.signature;
    RETURN_IF_ERROR(StateStore::Of(state).CheckFits(signature, *state_->device));
    ASSIGN_OR_RETURN(const auto ordered, StateStore::Of(state).Order(inputs));
    const std::vector<int> places = OutputsBesideState(signature);
    std::vector<Tensor> outputs;
    for (const int i : places) {
      ASSIGN_OR_RETURN(outputs.emplace_back(), Tensor::Zeros(signature.outputs[i].type.dtype, {0}));
    }
    RETURN_IF_ERROR(Run(ordered, absl::MakeSpan(outputs), state));
    TensorMap named;
    for (size_t i = 0; i < places.size(); ++i) {
      named.emplace(signature.outputs[places[i]].name, std::move(outputs[i]));
    }
    return named;
  });
}

absl::Status Runner::Run(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs,
                         State& state) {
  return NoThrow([&]() -> absl::Status {
    const Program& program = *ExecutableState::Of(state_->executable).program;
    const Signature& signature = program.plan.signature;
    StateStore& store = StateStore::Of(state);
    RETURN_IF_ERROR(store.CheckFits(signature, *state_->device));
    const std::vector<int> places = OutputsBesideState(signature);
    if (outputs.size() != places.size()) {
      return Invalid("the model gives ", places.size(), " outputs besides its state, but got ",
                     outputs.size());
    }
    ASSIGN_OR_RETURN(std::vector<Tensor> all_inputs, store.Complete(inputs));
    std::vector<Tensor> all_outputs(signature.outputs.size());
    for (size_t i = 0; i < places.size(); ++i) all_outputs[places[i]] = outputs[i];
    RETURN_IF_ERROR(store.Lend(program, absl::MakeSpan(all_inputs), absl::MakeSpan(all_outputs)));
    RETURN_IF_ERROR(Run(all_inputs, absl::MakeSpan(all_outputs)));
    store.Advance(program.plan, absl::MakeSpan(all_outputs));
    for (size_t i = 0; i < places.size(); ++i) outputs[i] = std::move(all_outputs[places[i]]);
    return absl::OkStatus();
  });
}

absl::Status Runner::Wait() {
  return NoThrow([&] { return state_->executor->Finish(); });
}

absl::Status Runner::FlushDump() {
  if (state_->recorder == nullptr) return absl::OkStatus();
  return NoThrow([&] { return state_->recorder->Flush(); });
}

int Runner::threads() const { return state_->threads; }

int64_t Runner::planned_bytes() const {
  const Plan& plan = ExecutableState::Of(state_->executable).program->plan;
  return (plan.budget ? FootprintOf(plan).weights : plan.weight_bytes) +
         state_->executor->arena_bytes();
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
                       .flops = times[i].flops / runs,
                       .host_reason = std::string(state_->executor->host_reason(i))});
  }
  return profile;
}

std::vector<HostStep> Runner::host_steps() const {
  const std::vector<Step>& steps = ExecutableState::Of(state_->executable).program->plan.steps;
  std::vector<HostStep> found;
  for (size_t i = 0; i < steps.size(); ++i) {
    const std::string_view reason = state_->executor->host_reason(i);
    if (!reason.empty()) found.push_back({steps[i].kernel, steps[i].origins, std::string(reason)});
  }
  return found;
}

}  // namespace thimble
