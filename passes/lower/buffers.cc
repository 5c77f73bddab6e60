#include "passes/lower/buffers.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "passes/lower/views.h"

namespace thimble {
namespace {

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

// The buffer of an input that the result of step `index` can take.
std::optional<int> FindReusable(const Plan& plan, int index,
                                const std::vector<bool>& may_overwrite) {
  const Step& step = plan.steps[index];
  const View& result = step.outputs[0];
  const auto lines_up = [&](size_t i) {
    const View& view = step.inputs[i];
    return may_overwrite[i] && view.offset == 0 && view.type.shape == result.type.shape &&
           Allows(Access::kDense, view);
  };
  for (const View& candidate : step.inputs) {
    const Buffer& buffer = plan.buffers[candidate.buffer];
    bool usable = buffer.kind == Buffer::Kind::kTemporary && buffer.last_step == index &&
                  buffer.bytes == plan.buffers[result.buffer].bytes &&
                  BitWidth(candidate.type.dtype) == BitWidth(result.type.dtype);
    for (size_t i = 0; usable && i < step.inputs.size(); ++i) {
      usable = step.inputs[i].buffer != candidate.buffer || lines_up(i);
    }
    if (usable) return candidate.buffer;
  }
  return std::nullopt;
}

}  // namespace

void SettleBuffers(Plan& plan, const std::vector<std::vector<bool>>& may_overwrite) {
  SetLifetimes(plan);
  // A buffer is merged into the later one that overwrites it, which may be an output.
  std::vector<int> successor(plan.buffers.size(), -1);
  for (int i = 0; i < std::ssize(plan.steps); ++i) {
    if (const std::optional<int> reused = FindReusable(plan, i, may_overwrite[i])) {
      successor[*reused] = plan.steps[i].outputs[0].buffer;
    }
  }

  std::vector<Buffer> kept;
  std::vector<int> renamed(plan.buffers.size());
  for (size_t i = 0; i < plan.buffers.size(); ++i) {
    if (successor[i] >= 0) continue;
    renamed[i] = static_cast<int>(kept.size());
    kept.push_back(plan.buffers[i]);
  }
  for (size_t i = plan.buffers.size(); i-- > 0;) {
    if (successor[i] >= 0) renamed[i] = renamed[successor[i]];
  }
  plan.buffers = std::move(kept);
  for (Step& step : plan.steps) {
    for (auto* views : {&step.inputs, &step.outputs}) {
      for (View& view : *views) view.buffer = renamed[view.buffer];
    }
  }
  SetLifetimes(plan);
}

}  // namespace thimble
