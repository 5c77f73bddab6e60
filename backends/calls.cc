#include "backends/calls.h"

#include <utility>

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

absl::StatusOr<int64_t> ScratchOf(const Plan& plan, const Step& step, ScratchOfCall scratch_of) {
  if (step.kernel == kTransferKernel || step.kernel == kWaitKernel) return 0;
  ASSIGN_OR_RETURN(const BoundCall bound, BindCall(plan, step, plan.bounds));
  return bound.is_empty() ? 0 : scratch_of(bound.call);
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

absl::StatusOr<Ints> ScratchBytes(const Plan& plan, ScratchOfCall scratch_of) {
  Ints bytes;
  for (const Step& step : plan.steps) {
    ASSIGN_OR_RETURN(bytes.emplace_back(),
                     WithContext(ScratchOf(plan, step, scratch_of), Describe(step.origins)));
  }
  return bytes;
}

}  // namespace thimble
