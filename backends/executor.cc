#include "backends/executor.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "backends/late_memory.h"
#include "backends/steering.h"
#include "ir/footprint.h"
#include "ir/status.h"

namespace thimble {

Executor::Executor(std::shared_ptr<const Program> program, const Device& device,
                   const PlacedWeights& weights, std::unique_ptr<Queue> queue)
    : program_(std::move(program)),
      device_(&device),
      on_host_(device.memory().is_host()),
      arena_(device, program_->account, SlotsOf(program_->plan), program_->plan.budget),
      ports_(*program_, device, arena_),
      queue_(std::move(queue)) {
  const Plan& plan = program_->plan;
  if (std::ranges::any_of(plan.buffers, &Buffer::is_slow)) {
    slow_ = std::make_unique<SlowTier>(*program_, device, *queue_, arena_);
  }
  if (IsSteered(plan)) {
    steering_ = std::make_unique<Steering>(plan);
    late_ = std::make_unique<LateMemory>(*program_, device);
    for (int i = 0; i < std::ssize(plan.buffers); ++i) {
      if (plan.buffers[i].kind == Buffer::Kind::kOutput && late_->is_late(i))
        late_outputs_.push_back(i);
    }
  }
  addresses_.resize(plan.buffers.size());
  users_.resize(plan.buffers.size());
  times_.resize(plan.steps.size());
  for (size_t i = 0; i < plan.buffers.size(); ++i) {
    const Buffer& buffer = plan.buffers[i];
    if (buffer.kind == Buffer::Kind::kWeight) addresses_[i] = weights.addresses[buffer.index];
  }
  for (int i = 0; i < std::ssize(plan.steps); ++i) {
    for (const View& view : plan.steps[i].inputs) users_[view.buffer].push_back(i);
    for (const View& view : plan.steps[i].outputs) users_[view.buffer].push_back(i);
  }
}

Executor::~Executor() = default;

absl::StatusOr<std::unique_ptr<Executor>> Executor::Create(std::shared_ptr<const Program> program,
                                                           const Device& device, int threads) {
  const Plan& plan = program->plan;
  RETURN_IF_ERROR(program->CheckTarget(device));
  if (plan.budget && device.memory().is_host() && threads > plan.budget->threads) {
    return Invalid("the memory budget was planned for at most ", plan.budget->threads,
                   " threads, not ", threads);
  }
  ASSIGN_OR_RETURN(auto turn, program->TakeTurn());
  ASSIGN_OR_RETURN(auto queue,
                   device.OpenQueue({threads, program->account, plan.budget.has_value()}));
  ASSIGN_OR_RETURN(const auto weights, program->WeightsOn(device));
  std::unique_ptr<Executor> executor(
      new Executor(std::move(program), device, *weights, std::move(queue)));
  executor->turn_ = std::move(turn);
  // The bounds together need not be sizes that the model accepts; then the first run places.
  if (CheckBounded(plan.signature, plan.bounds).ok() &&
      CheckRequirements(plan.signature.requirements, plan.bounds).ok()) {
    RETURN_IF_ERROR(executor->Bind(plan.bounds));
  }
  return executor;
}

bool Executor::IsBoundFor(absl::Span<const Tensor> inputs) const {
  return is_bound_ && ports_.HasShapesOf(inputs);
}

absl::Status Executor::BindInputs(absl::Span<const Tensor> inputs) {
  const Plan& plan = program_->plan;
  ASSIGN_OR_RETURN(const DimValues dims, BindSymbols(plan.signature, inputs));
  RETURN_IF_ERROR(CheckBounds(dims, plan.bounds));
  RETURN_IF_ERROR(Finish());
  return WithContext(Bind(dims), dims.empty() ? "" : absl::StrCat("with ", ToString(dims)));
}

absl::StatusOr<Executor::BoundStep> Executor::BindStep(size_t index, const DimValues& dims) const {
  const Plan& plan = program_->plan;
  const Step& step = plan.steps[index];
  ASSIGN_OR_RETURN(BoundCall call, BindCall(plan, step, dims));
  BoundStep bound = {.operands = std::move(call.operands),
                     .flops = static_cast<double>(step.flops.Substitute(dims).value())};
  if (call.is_empty()) return bound;
  if (!program_->rules.empty()) RETURN_IF_ERROR(CheckCall(program_->rules[index], call.call));
  if (slow_ != nullptr && slow_->Owns(step)) {
    bound.command = slow_->CreateCommand(step, call.call);
  } else {
    call.call.scratch_limit = arena_.limit(plan.buffers.size() + index);
    ASSIGN_OR_RETURN(bound.command, queue_->CreateCommand(call.call));
  }
  return bound;
}

absl::Status Executor::Bind(DimValues dims) {
  const Plan& plan = program_->plan;
  if (steering_ != nullptr) steering_->Reset(dims);
  is_bound_ = false;
  steps_.clear();
  ports_.DropOwnResults();

  RETURN_IF_ERROR(CheckPortBuffers(plan, dims));
  Ints sizes;
  for (const Buffer& buffer : plan.buffers) {
    const bool is_placed = InArena(buffer) && (late_ == nullptr || !late_->is_late(sizes.size()));
    // In a branch that these sizes rule out, one may be negative.
    sizes.push_back(is_placed ? std::max<int64_t>(buffer.bytes.Substitute(dims).value(), 0) : 0);
  }
  for (const Step& step : plan.steps) {
    const bool is_late = steering_ != nullptr && steering_->is_late(steps_.size());
    absl::StatusOr<BoundStep> bound = is_late ? BoundStep() : BindStep(steps_.size(), dims);
    if (!bound.ok()) return WithContext(bound.status(), Describe(step.origins));
    sizes.push_back(bound->command ? bound->command->scratch_bytes() : 0);
    operands_.resize(std::max(operands_.size(), bound->operands.size()));
    steps_.push_back(*std::move(bound));
  }
  RETURN_IF_ERROR(arena_.Reserve(sizes));
  for (size_t i = 0; i < plan.buffers.size(); ++i) {
    if (InArena(plan.buffers[i])) addresses_[i] = arena_.address(i);
  }
  if (slow_ != nullptr) RETURN_IF_ERROR(slow_->Reserve(dims, addresses_));
  RETURN_IF_ERROR(ports_.Bind(dims));
  dims_ = std::move(dims);
  is_bound_ = true;
  return absl::OkStatus();
}

absl::Status Executor::EnqueueStep(size_t index) {
  BoundStep& step = steps_[index];
  if (step.command == nullptr) return absl::OkStatus();
  if (!step.has_addresses) {
    for (size_t i = 0; i < step.operands.size(); ++i) {
      operands_[i] = addresses_[step.operands[i].buffer] + step.operands[i].offset;
    }
    RETURN_IF_ERROR(
        step.command->Bind(absl::MakeSpan(operands_.data(), step.operands.size()),
                           step.scratch.value_or(arena_.address(addresses_.size() + index))));
    step.has_addresses = true;
  }
  return step.command->Enqueue();
}

absl::Status Executor::RunStep(size_t index) {
  using Clock = std::chrono::steady_clock;
  const bool is_timed = profiling_ && on_host_;
  const bool is_observed = is_observed_ && steps_[index].command != nullptr;
  if (is_observed) RETURN_IF_ERROR(observer_->BeforeStep(Live(), index));
  const Clock::time_point start = is_timed ? Clock::now() : Clock::time_point();
  if (const absl::Status status = EnqueueStep(index); !status.ok()) {
    return WithContext(status, Describe(program_->plan.steps[index].origins));
  }
  StepTime& time = times_[index];
  if (is_timed) time.seconds += std::chrono::duration<double>(Clock::now() - start).count();
  if (profiling_) {
    ++time.runs;
    time.flops += steps_[index].flops;
  }
  return is_observed ? observer_->AfterStep(Live(), index) : absl::OkStatus();
}

absl::Status Executor::Enqueue(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) {
  RETURN_IF_ERROR(ports_.CopyIn(inputs, *queue_));
  if (observer_ != nullptr) {
    ASSIGN_OR_RETURN(is_observed_, observer_->BeginRun(Live()));
  }
  if (steering_ != nullptr) {
    RETURN_IF_ERROR(EnqueueSteered(outputs));
  } else {
    for (size_t i = 0; i < steps_.size(); ++i) RETURN_IF_ERROR(RunStep(i));
  }
  return ports_.CopyOut(outputs, *queue_);
}

absl::Status Executor::Start(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) {
  if (ports_.AreOwnResults(inputs)) {
    return Start(std::vector<Tensor>(inputs.begin(), inputs.end()), outputs);
  }
  if (!IsBoundFor(inputs)) RETURN_IF_ERROR(BindInputs(inputs));
  RETURN_IF_ERROR(ports_.Attach(inputs, outputs, [&](int buffer, Address address) {
    addresses_[buffer] = address;
    for (const int step : users_[buffer]) steps_[step].has_addresses = false;
  }));
  is_running_ = true;
  absl::Status status = Enqueue(inputs, outputs);
  if (std::exchange(is_observed_, false)) status.Update(observer_->EndRun());
  if (slow_ != nullptr) status.Update(slow_->EndRun());
  status.Update(queue_->Flush());
  if (status.ok()) return status;
  // The device may be reading the caller's memory. What it met there came first, and may be the
  // cause.
  absl::Status first = Finish();
  first.Update(status);
  return first;
}

absl::Status Executor::Collect() {
  absl::Status status = queue_->Wait();
  const auto collect = [&](size_t step, Command& command) {
    if (const absl::StatusOr<double> seconds = command.Collect(); seconds.ok()) {
      times_[step].seconds += *seconds;
    } else {
      status.Update(WithContext(seconds.status(), Describe(program_->plan.steps[step].origins)));
    }
  };
  for (const auto& [step, command] : retired_) collect(step, *command);
  retired_.clear();
  for (size_t i = 0; !on_host_ && i < steps_.size(); ++i) {
    if (steps_[i].command != nullptr) collect(i, *steps_[i].command);
  }
  return status;
}

absl::Status Executor::Finish() {
  return std::exchange(is_running_, false) ? Collect() : absl::OkStatus();
}

absl::Status Executor::Run(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) {
  RETURN_IF_ERROR(Start(inputs, outputs));
  return Finish();
}

absl::StatusOr<absl::Span<const Tensor>> Executor::Run(absl::Span<const Tensor> inputs) {
  // Binding replaces the results, and a run sets those that are state.
  if (ports_.AreOwnResults(inputs)) return Run(std::vector<Tensor>(inputs.begin(), inputs.end()));
  if (!IsBoundFor(inputs)) RETURN_IF_ERROR(BindInputs(inputs));
  ASSIGN_OR_RETURN(const absl::Span<Tensor> results, ports_.OwnResults());
  RETURN_IF_ERROR(Run(inputs, results));
  return results;
}

void Executor::ReleaseArena() {
  is_bound_ = false;
  ports_.DropOwnResults();
  arena_.Release();
  if (late_ != nullptr) late_->Free();
}

int64_t Executor::arena_bytes() const {
  return arena_.bytes() + ports_.staging_bytes() + (late_ != nullptr ? late_->bytes() : 0);
}

std::string_view Executor::host_reason(size_t step) const {
  if (step >= steps_.size() || steps_[step].command == nullptr) return {};
  return steps_[step].command->host_reason();
}

void Executor::SetProfiling(bool on) {
  profiling_ = on;
  queue_->SetProfiling(on);
  if (on) std::ranges::fill(times_, StepTime());
}

}  // namespace thimble
