#include "backends/dump/agenda.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "backends/dump/live_tensor.h"
#include "ir/state.h"
#include "ir/training.h"

namespace thimble {
namespace {

bool IsNamedWhole(const Plan& plan, const View& view) {
  return !view.names.empty() && ElementCount(view.type.shape) * ByteSize(view.type.dtype) ==
                                    plan.buffers[view.buffer].bytes;
}

// Goes from the last step to the first, knowing under which name each buffer is read next.
void FindCompleted(const Plan& plan, DumpAgenda& agenda) {
  std::vector<View> outputs;
  outputs.reserve(plan.signature.outputs.size());
  std::vector<const View*> next(plan.buffers.size());
  for (int i = 0; i < std::ssize(plan.buffers); ++i) {
    if (plan.buffers[i].kind != Buffer::Kind::kOutput) continue;
    const auto& [name, type] = plan.signature.outputs[plan.buffers[i].index];
    next[i] = &outputs.emplace_back(i, type, DenseStrides(type.shape), 0,
                                    std::vector<TensorName>{{name}});
  }
  for (size_t i = plan.steps.size(); i-- > 0;) {
    const Step& step = plan.steps[i];
    // Sizes may change there, and a later step need not run.
    if (IsControl(step)) {
      std::ranges::fill(next, nullptr);
      continue;
    }
    const View* const whole = std::exchange(next[step.outputs[0].buffer], nullptr);
    if (whole != nullptr && agenda.steps[i].has_outputs && step.outputs[0].names.empty()) {
      agenda.steps[i].completed = *whole;
    }
    for (const View& view : step.inputs) {
      if (IsNamedWhole(plan, view)) next[view.buffer] = &view;
    }
  }
}

DumpAgenda::Input InputAt(const Plan& plan, int buffer) {
  const int index = plan.buffers[buffer].index;
  const auto& [name, type] = plan.signature.inputs[index];
  std::string_view label = name;
  const bool is_weight = absl::ConsumePrefix(&label, kParameterPrefix) ||
                         absl::ConsumePrefix(&label, kStatisticPrefix);
  Ints order = Axes(type.rank());
  for (const StateLink& link : plan.signature.state) {
    if (link.input != index) continue;
    const StateUpdate update = UpdateOf(plan, link);
    if (update.kind == StateUpdate::Kind::kAppend) order = OutermostFirst(type.rank(), update.axis);
  }
  const Shape strides =
      Permute(DenseStrides(Permute(type.shape, order)), InversePermutation(order));
  return {is_weight ? DumpedTensor::Kind::kWeight : DumpedTensor::Kind::kGraphInput,
          index,
          {buffer, type, strides, 0, {{std::string(label)}}}};
}

}  // namespace

DumpAgenda MakeAgenda(const Plan& plan, KernelFilter& filter) {
  DumpAgenda agenda = {HomeBuffers(plan)};
  std::vector<bool> is_read(plan.buffers.size(), filter.Accepts({}));
  for (const Step& step : plan.steps) {
    DumpAgenda::Entry& entry = agenda.steps.emplace_back();
    // A sum over processes has its result only after its wait. Any other wait is a transfer's.
    const bool ends_sum =
        step.kernel == kWaitKernel && step.inputs[0].buffer == step.outputs[0].buffer;
    if (IsControl(step) || (step.is_transfer_or_wait() && !ends_sum)) continue;
    if (!filter.Accepts(step.origins)) continue;
    entry = {.has_inputs = !ends_sum, .has_outputs = step.kernel != kAllReduceKernel};
    for (const View& view : step.inputs) is_read[agenda.homes[view.buffer]] = true;
  }
  FindCompleted(plan, agenda);
  for (int i = 0; i < std::ssize(plan.buffers); ++i) {
    if (plan.buffers[i].kind == Buffer::Kind::kInput && is_read[i]) {
      agenda.inputs.push_back(InputAt(plan, i));
    }
  }
  return agenda;
}

std::string FileNamePart(std::string_view name) {
  // Scopes come first in a name, so its end says the most.
  constexpr size_t kMaxLength = 64;
  std::string part;
  for (const char c : name) {
    if (absl::ascii_isalnum(c) || c == '-' || c == '_') {
      part += c;
    } else if (!part.empty() && part.back() != '_') {
      part += '_';
    }
  }
  if (part.size() > kMaxLength) part.erase(0, part.size() - kMaxLength);
  return part.empty() ? "_" : part;
}

}  // namespace thimble
