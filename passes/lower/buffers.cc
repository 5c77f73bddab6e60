#include "passes/lower/buffers.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "passes/lower/views.h"

namespace thimble {

bool CanOverwrite(const Step& step, const std::vector<bool>& may_overwrite, int buffer) {
  const View& result = step.outputs[0];
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    const View& view = step.inputs[i];
    if (view.buffer != buffer) continue;
    if (!may_overwrite[i] || view.offset != 0 || view.type.shape != result.type.shape ||
        BitWidth(view.type.dtype) != BitWidth(result.type.dtype) || !Allows(Access::kDense, view)) {
      return false;
    }
  }
  return true;
}

void MergeBuffers(Plan& plan, std::vector<int> merged_into) {
  std::vector<Buffer> kept;
  std::vector<int> renamed(plan.buffers.size());
  for (int i = 0; i < std::ssize(plan.buffers); ++i) {
    if (merged_into[i] != i) continue;
    renamed[i] = static_cast<int>(kept.size());
    kept.push_back(plan.buffers[i]);
  }
  // Chains mostly lead to later buffers, so going backwards keeps them short.
  for (size_t i = merged_into.size(); i-- > 0;) {
    while (merged_into[i] != merged_into[merged_into[i]])
      merged_into[i] = merged_into[merged_into[i]];
  }
  plan.buffers = std::move(kept);
  for (Step& step : plan.steps) {
    for (auto* views : {&step.inputs, &step.outputs}) {
      for (View& view : *views) view.buffer = renamed[merged_into[view.buffer]];
    }
  }
}

void ReuseBuffers(Plan& plan, const Overwrites& may_overwrite) {
  SetLifetimes(plan);
  // A buffer is merged into the later one that overwrites it, which may be an output. It may not be
  // state, whose old value could still be needed when the earlier buffer is written.
  std::vector<int> merged_into(plan.buffers.size());
  std::iota(merged_into.begin(), merged_into.end(), 0);
  for (int i = 0; i < std::ssize(plan.steps); ++i) {
    const Step& step = plan.steps[i];
    const int result = step.outputs[0].buffer;
    if (plan.buffers[result].kind == Buffer::Kind::kInput) continue;
    const auto reused = std::ranges::find_if(step.inputs, [&](const View& view) {
      const Buffer& buffer = plan.buffers[view.buffer];
      return buffer.kind == Buffer::Kind::kTemporary && buffer.last_step == i &&
             buffer.bytes == plan.buffers[result].bytes &&
             CanOverwrite(step, may_overwrite[i], view.buffer);
    });
    if (reused != step.inputs.end()) merged_into[reused->buffer] = result;
  }
  MergeBuffers(plan, std::move(merged_into));
  std::erase_if(plan.steps, [](const Step& step) {
    return step.kernel == kCopyKernel && step.inputs[0].buffer == step.outputs[0].buffer;
  });
}

void SetLifetimes(Plan& plan) {
  const int end = static_cast<int>(plan.steps.size());
  for (Buffer& buffer : plan.buffers) {
    const bool is_given =
        buffer.kind == Buffer::Kind::kInput || buffer.kind == Buffer::Kind::kWeight;
    buffer.first_step = is_given ? 0 : end;
    buffer.last_step = buffer.kind == Buffer::Kind::kOutput ? end : 0;
  }
  for (int i = 0; i < end; ++i) {
    for (const auto* views : {&plan.steps[i].inputs, &plan.steps[i].outputs}) {
      for (const View& view : *views) {
        Buffer& buffer = plan.buffers[view.buffer];
        buffer.first_step = std::min(buffer.first_step, i);
        buffer.last_step = std::max(buffer.last_step, i);
      }
    }
  }
}

}  // namespace thimble
