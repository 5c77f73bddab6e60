#include "backends/calls.h"

#include <algorithm>
#include <utility>

#include "ir/largest.h"
#include "ir/status.h"

namespace thimble {
namespace {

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

// A call that is in no size smaller than any that the step can make.
absl::StatusOr<KernelCall> LargestCall(const Plan& plan, const Step& step, LargestSizes& largest) {
  const auto is_largest_at_bounds = [&](const View& view) {
    return std::ranges::all_of(view.type.shape, [&](const Dim& size) {
      return size.is_static() || size.Substitute(plan.bounds) == largest.Of(size);
    });
  };
  if (std::ranges::all_of(step.inputs, is_largest_at_bounds) &&
      std::ranges::all_of(step.outputs, is_largest_at_bounds)) {
    ASSIGN_OR_RETURN(BoundCall bound, BindCall(plan, step, plan.bounds));
    return std::move(bound.call);
  }
  KernelCall call = {step.kernel, step.attributes.Substitute(plan.bounds)};
  for (const auto* views : {&step.inputs, &step.outputs}) {
    for (const View& view : *views) {
      Ints shape;
      for (const Dim& size : view.type.shape) shape.push_back(largest.Of(size));
      RETURN_IF_ERROR(CheckShape(ToShape(shape)));
      (views == &step.inputs ? call.inputs : call.outputs)
          .push_back({view.type.dtype, shape, DenseStrides(shape)});
    }
  }
  return call;
}

absl::StatusOr<Ints> LimitsOfCall(KernelCall call, ScratchOfCall scratch_of) {
  ASSIGN_OR_RETURN(int64_t bytes, scratch_of(call));
  call.scratch_limit = kLastResort;
  ASSIGN_OR_RETURN(const int64_t least, scratch_of(call));
  Ints limits;
  while (bytes > least) {
    limits.push_back(bytes);
    call.scratch_limit = bytes - 1;
    ASSIGN_OR_RETURN(bytes, scratch_of(call));
  }
  limits.push_back(least);
  return limits;
}

}  // namespace

absl::StatusOr<BoundCall> BindCall(const Plan& plan, const Step& step, const DimValues& dims) {
  BoundCall bound = {{step.kernel, step.attributes.Substitute(dims)}};
  for (const auto* views : {&step.inputs, &step.outputs}) {
    for (const View& view : *views) {
      Operand operand = {view.type.dtype, Evaluate(view.type.shape, dims),
                         Evaluate(view.strides, dims)};
      RETURN_IF_ERROR(CheckShape(ToShape(operand.shape)));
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
      (views == &step.inputs ? bound.call.inputs : bound.call.outputs)
          .push_back(std::move(operand));
    }
  }
  return bound;
}

absl::Status Relocate(const Plan& plan, const Step& step, const DimValues& dims,
                      std::vector<Location>& operands,
                      absl::FunctionRef<absl::Status(int buffer, int64_t bytes)> use) {
  for (size_t i = 0; i < operands.size(); ++i) {
    const View& view =
        i < step.inputs.size() ? step.inputs[i] : step.outputs[i - step.inputs.size()];
    const Dim offset = view.offset.Substitute(dims);
    Dim first = offset;
    Dim last = offset;
    bool is_empty = false;
    for (int axis = 0; axis < view.type.rank(); ++axis) {
      const Dim size = view.type.shape[axis].Substitute(dims);
      const Dim reach = (size - 1) * view.strides[axis].Substitute(dims);
      Dim& end = reach.value() < 0 ? first : last;
      end = end + reach;
      is_empty = is_empty || size == 0;
    }
    if (is_empty) continue;
    const int64_t bytes = plan.buffers[view.buffer].bytes.Substitute(dims).value();
    if (first.value() < 0 || last.value() >= bytes / ByteSize(view.type.dtype)) {
      return Invalid("an operand reaches outside its tensor");
    }
    operands[i].offset = ByteSize(view.type.dtype, offset.value());
    RETURN_IF_ERROR(use(view.buffer, bytes));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Ints>> FindScratchLimits(const Plan& plan, ScratchOfCall scratch_of,
                                                    absl::Span<const StepRule> rules) {
  LargestSizes largest(plan.bounds);
  std::vector<Ints> limits;
  const auto limits_of = [&](const Step& step) -> absl::StatusOr<Ints> {
    if (step.is_transfer_or_wait() || step.kernel == kGatherRowsKernel) return Ints{0};
    ASSIGN_OR_RETURN(KernelCall call, LargestCall(plan, step, largest));
    if (ElementCount(call.outputs[0].shape) == 0) return Ints{0};
    if (!rules.empty()) RETURN_IF_ERROR(CheckCall(rules[limits.size()], call));
    return LimitsOfCall(std::move(call), scratch_of);
  };
  for (const Step& step : plan.steps) {
    absl::StatusOr<Ints> found = limits_of(step);
    if (!found.ok()) return WithContext(found.status(), Describe(step.origins));
    limits.push_back(*std::move(found));
  }
  return limits;
}

}  // namespace thimble
