#include "backends/executor.h"

#include <algorithm>
#include <chrono>
#include <set>
#include <utility>

#include "ir/placement/placement.h"
#include "ir/status.h"

namespace thimble {
namespace {

// A cache line, and the widest vector.
constexpr int64_t kAlignment = 64;
// Keeps the sum of all buffers' sizes far from overflow.
constexpr int64_t kMaxTotalBytes = int64_t{1} << 60;

bool InArena(const Buffer& buffer) {
  return buffer.kind == Buffer::Kind::kTemporary || buffer.kind == Buffer::Kind::kOutput;
}

bool EverySymbolHasBound(const Plan& plan) {
  std::set<std::string> symbols;
  for (const TensorInfo& input : plan.signature.inputs) {
    for (const Dim& dim : input.type.shape) dim.CollectSymbols(symbols);
  }
  return std::ranges::all_of(symbols, [&](const auto& name) { return plan.bounds.contains(name); });
}

absl::StatusOr<Ints> BindShape(const Shape& shape, const DimValues& dims) {
  Ints sizes = Evaluate(shape, dims);
  RETURN_IF_ERROR(CheckShape(ToShape(sizes)));
  return sizes;
}

// Whether every element of a view that is not empty lies in a buffer of `bytes`.
bool Fits(const Operand& operand, int64_t offset, int64_t bytes) {
  Dim first = offset;
  Dim last = offset;
  for (int i = 0; i < operand.rank(); ++i) {
    Dim& end = operand.strides[i] < 0 ? first : last;
    end = end + Dim(operand.shape[i] - 1) * operand.strides[i];
  }
  return first.value() >= 0 && last.value() < bytes / ByteSize(operand.dtype);
}

}  // namespace

Executor::Executor(std::shared_ptr<const Program> program, std::unique_ptr<Queue> queue)
    : program_(std::move(program)), queue_(std::move(queue)) {
  const Plan& plan = program_->plan;
  capacities_.resize(plan.buffers.size() + plan.steps.size());
  addresses_.resize(capacities_.size());
  times_.resize(plan.steps.size());
  for (size_t i = 0; i < plan.buffers.size(); ++i) {
    if (plan.buffers[i].kind != Buffer::Kind::kWeight) continue;
    // No step writes to a weight.
    addresses_[i] = const_cast<std::byte*>(program_->weights.get()) +
                    plan.weights[plan.buffers[i].index].offset;
  }
}

absl::StatusOr<std::unique_ptr<Executor>> Executor::Create(std::shared_ptr<const Program> program,
                                                           const Device& device, int threads) {
  const Plan& plan = program->plan;
  if (plan.target != device.target().name()) {
    return Invalid("a plan for ", plan.target, " cannot run on ", device.target().name());
  }
  ASSIGN_OR_RETURN(std::unique_ptr<Queue> queue, device.CreateQueue(threads));
  std::unique_ptr<Executor> executor(new Executor(std::move(program), std::move(queue)));
  // The bounds together need not be sizes that the model accepts; then the first run places.
  if (EverySymbolHasBound(plan) &&
      CheckRequirements(plan.signature.requirements, plan.bounds).ok()) {
    RETURN_IF_ERROR(executor->Bind(plan.bounds));
  }
  return executor;
}

bool Executor::IsBoundFor(absl::Span<const Tensor> inputs) const {
  return is_bound_ &&
         std::ranges::equal(inputs, bound_inputs_, [](const Tensor& a, const Operand& b) {
           return a.dtype() == b.dtype && a.shape() == b.shape;
         });
}

absl::Status Executor::BindInputs(absl::Span<const Tensor> inputs) {
  const Plan& plan = program_->plan;
  ASSIGN_OR_RETURN(const DimValues dims, BindSymbols(plan.signature, inputs));
  for (const auto& [name, value] : dims) {
    const auto bound = plan.bounds.find(name);
    if (bound != plan.bounds.end() && value > bound->second) {
      return Invalid("dimension '", name, "' is ", value,
                     ", but the model was compiled for at most ", bound->second);
    }
  }
  return WithContext(Bind(dims), dims.empty() ? "" : absl::StrCat("with ", ToString(dims)));
}

absl::StatusOr<Executor::BoundStep> Executor::BindStep(size_t index, const DimValues& dims) const {
  const Plan& plan = program_->plan;
  const Step& step = plan.steps[index];
  KernelCall call = {step.kernel, step.attributes.Substitute(dims)};
  BoundStep bound = {.flops = static_cast<double>(step.flops.Substitute(dims).value())};
  for (const auto* views : {&step.inputs, &step.outputs}) {
    for (const View& view : *views) {
      ASSIGN_OR_RETURN(Ints shape, BindShape(view.type.shape, dims));
      Operand operand = {view.type.dtype, std::move(shape), Evaluate(view.strides, dims)};
      const bool is_empty = ElementCount(operand.shape) == 0;
      const int64_t offset = is_empty ? 0 : view.offset.Substitute(dims).value();
      if (!is_empty &&
          !Fits(operand, offset, plan.buffers[view.buffer].bytes.Substitute(dims).value())) {
        return Invalid("an operand of shape ", ToString(operand.shape),
                       " reaches outside its tensor");
      }
      // A stride that is never taken may be anything, so kernels get a harmless one.
      for (int i = 0; i < operand.rank(); ++i) {
        if (is_empty || operand.shape[i] == 1) operand.strides[i] = 0;
      }
      bound.operands.push_back({view.buffer, ByteSize(operand.dtype, offset)});
      (views == &step.inputs ? call.inputs : call.outputs).push_back(std::move(operand));
    }
  }
  if (ElementCount(call.outputs[0].shape) > 0) {
    if (!program_->rules.empty()) RETURN_IF_ERROR(CheckCall(program_->rules[index], call));
    ASSIGN_OR_RETURN(bound.kernel, queue_->Prepare(call));
  }
  return bound;
}

absl::Status Executor::Bind(const DimValues& dims) {
  const Plan& plan = program_->plan;
  is_bound_ = false;
  steps_.clear();
  outputs_.clear();

  RETURN_IF_ERROR(CheckPortBuffers(plan, dims));
  Ints sizes;
  for (const Buffer& buffer : plan.buffers) {
    sizes.push_back(InArena(buffer) ? buffer.bytes.Substitute(dims).value() : 0);
  }
  for (const Step& step : plan.steps) {
    absl::StatusOr<BoundStep> bound = BindStep(steps_.size(), dims);
    if (!bound.ok()) return WithContext(bound.status(), Describe(step.origins));
    sizes.push_back(bound->kernel ? bound->kernel->scratch_bytes() : 0);
    operands_.resize(std::max(operands_.size(), bound->operands.size()));
    steps_.push_back(*std::move(bound));
  }
  RETURN_IF_ERROR(Reserve(sizes));

  outputs_.resize(plan.signature.outputs.size());
  for (size_t i = 0; i < plan.buffers.size(); ++i) {
    if (plan.buffers[i].kind != Buffer::Kind::kOutput) continue;
    const TensorType& type = plan.signature.outputs[plan.buffers[i].index].type;
    ASSIGN_OR_RETURN(Ints shape, BindShape(type.shape, dims));
    outputs_[plan.buffers[i].index] =
        Tensor::Borrow(type.dtype, std::move(shape), addresses_[i], arena_);
  }
  bound_inputs_.clear();
  for (const TensorInfo& input : plan.signature.inputs) {
    bound_inputs_.push_back({input.type.dtype, Evaluate(input.type.shape, dims)});
  }
  dims_ = dims;
  is_bound_ = true;
  return absl::OkStatus();
}

// Keeps the placement while everything fits it. A buffer never shrinks, so that sizes which take
// turns settle on one placement.
absl::Status Executor::Reserve(const Ints& sizes) {
  if (arena_ != nullptr && std::ranges::equal(sizes, capacities_, std::less_equal<>()))
    return absl::OkStatus();
  const Plan& plan = program_->plan;
  std::vector<Lifetime> lifetimes;
  lifetimes.reserve(sizes.size());
  for (const Buffer& buffer : plan.buffers)
    lifetimes.push_back({buffer.first_step, buffer.last_step + 1});
  for (int64_t i = 0; i < std::ssize(plan.steps); ++i) lifetimes.push_back({i, i + 1});
  int64_t total = 0;
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] > kMaxTotalBytes - total)
      return absl::ResourceExhaustedError("the model's tensors are too large");
    lifetimes[i].size =
        (std::max(sizes[i], capacities_[i]) + kAlignment - 1) / kAlignment * kAlignment;
    total += lifetimes[i].size;
  }
  const Placement placement = Place(lifetimes);

  arena_.reset();
  arena_bytes_ = 0;
  absl::StatusOr<std::shared_ptr<HostBlock>> arena =
      HostBlock::Allocate(placement.size, program_->account);
  if (!arena.ok()) return arena.status();
  arena_ = *std::move(arena);
  arena_bytes_ = placement.size;
  for (size_t i = 0; i < sizes.size(); ++i) {
    capacities_[i] = lifetimes[i].size;
    if (i >= plan.buffers.size() || InArena(plan.buffers[i]))
      addresses_[i] = arena_->data() + placement.offsets[i];
  }
  return absl::OkStatus();
}

absl::Status Executor::SetInputs(absl::Span<const Tensor> inputs) {
  const Plan& plan = program_->plan;
  for (size_t i = 0; i < plan.buffers.size(); ++i) {
    if (plan.buffers[i].kind != Buffer::Kind::kInput) continue;
    const Tensor& input = inputs[plan.buffers[i].index];
    const std::string& name = plan.signature.inputs[plan.buffers[i].index].name;
    // No step writes to an input.
    addresses_[i] = const_cast<std::byte*>(input.data());
    if (input.size() == 0) continue;
    const auto address = reinterpret_cast<uintptr_t>(input.data());
    if (address == 0 || address % ByteSize(input.dtype()) != 0) {
      return Invalid("input '", name, "' has no data, or data that is not aligned for ",
                     input.dtype());
    }
    if (address - reinterpret_cast<uintptr_t>(arena_->data()) <
        static_cast<uintptr_t>(arena_bytes_)) {
      return Invalid(
          "input '", name,
          "' is a result of this runner, which the run would overwrite; pass a Clone() of it");
    }
  }
  return absl::OkStatus();
}

absl::Status Executor::RunStep(size_t index) {
  const BoundStep& step = steps_[index];
  if (step.kernel == nullptr) return absl::OkStatus();
  for (size_t i = 0; i < step.operands.size(); ++i) {
    operands_[i] = addresses_[step.operands[i].buffer] + step.operands[i].offset;
  }
  return step.kernel->Run(absl::MakeSpan(operands_.data(), step.operands.size()),
                          addresses_[program_->plan.buffers.size() + index]);
}

absl::StatusOr<absl::Span<const Tensor>> Executor::Run(absl::Span<const Tensor> inputs) {
  using Clock = std::chrono::steady_clock;
  if (!IsBoundFor(inputs)) {
    // Binding replaces outputs_, which `inputs` may be part of.
    const std::vector<Tensor> kept(inputs.begin(), inputs.end());
    RETURN_IF_ERROR(BindInputs(kept));
    return Run(kept);
  }
  RETURN_IF_ERROR(SetInputs(inputs));
  for (size_t i = 0; i < steps_.size(); ++i) {
    const Clock::time_point start = profiling_ ? Clock::now() : Clock::time_point();
    if (const absl::Status status = RunStep(i); !status.ok()) {
      return WithContext(status, Describe(program_->plan.steps[i].origins));
    }
    if (profiling_) {
      ++times_[i].runs;
      times_[i].seconds += std::chrono::duration<double>(Clock::now() - start).count();
      times_[i].flops += steps_[i].flops;
    }
  }
  return absl::MakeConstSpan(outputs_);
}

void Executor::SetProfiling(bool on) {
  profiling_ = on;
  if (on) std::ranges::fill(times_, StepTime());
}

}  // namespace thimble
