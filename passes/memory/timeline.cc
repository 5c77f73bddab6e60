#include "passes/memory/timeline.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "passes/lower/views.h"

namespace thimble {
namespace {

// Whether `step` could read just the rows that it needs of its input `index`, and that is less than
// all of them.
bool ReadsFewRows(const Plan& plan, const Step& step, size_t index) {
  if (step.kernel != Name(Op::kGather) || index != 0 || step.inputs.size() != 2) return false;
  const View& table = step.inputs[0];
  return step.attributes.GetInt("axis") == 0 && Allows(Access::kDense, table) &&
         Allows(Access::kDense, step.inputs[1]) &&
         plan.weights[plan.buffers[table.buffer].index].packing.format.empty() &&
         BufferBytes(plan, step.outputs[0].buffer) < BufferBytes(plan, table.buffer);
}

Object::Kind KindOf(const Buffer& buffer, const std::set<int>& state_inputs) {
  if (buffer.is_slow) {
    return buffer.kind == Buffer::Kind::kInput ? Object::Kind::kPersistent : Object::Kind::kFree;
  }
  switch (buffer.kind) {
    case Buffer::Kind::kInput:
      return state_inputs.contains(buffer.index) ? Object::Kind::kPersistent : Object::Kind::kFree;
    case Buffer::Kind::kOutput:
      return Object::Kind::kOutput;
    case Buffer::Kind::kWeight:
      return Object::Kind::kTable;  // Until a step needs all of it.
    case Buffer::Kind::kTemporary:
      break;
  }
  return Object::Kind::kTemporary;
}

void AddUse(Object& object, Use use) {
  if (object.uses.empty() || object.uses.back().step != use.step) object.uses.push_back(use);
  object.uses.back().writes |= use.writes;
}

}  // namespace

Timeline::Timeline(const SizedPlan& sized, const Machine& machine) : starts{0} {
  const Plan& plan = sized.plan;
  std::set<int> state_inputs;
  for (const StateLink& link : plan.signature.state) state_inputs.insert(link.input);
  for (int i = 0; i < std::ssize(plan.buffers); ++i) {
    const Object::Kind kind = KindOf(plan.buffers[i], state_inputs);
    objects.push_back(
        {kind, kind == Object::Kind::kFree ? 0 : RoundUp(BufferBytes(plan, i), kSlotAlignment)});
    objects.back().must_leave = kind == Object::Kind::kPersistent && plan.buffers[i].is_slow;
  }
  for (int i = 0; i < std::ssize(plan.steps); ++i) {
    const Step& step = plan.steps[i];
    const bool is_wait = step.kernel == kWaitKernel;
    for (size_t j = 0; j < step.inputs.size(); ++j) {
      Object& object = objects[step.inputs[j].buffer];
      AddUse(object, {i, false, is_wait});
      if (object.kind == Object::Kind::kTable && !ReadsFewRows(plan, step, j)) {
        object.kind = Object::Kind::kPersistent;
      }
    }
    for (const View& view : step.outputs) AddUse(objects[view.buffer], {i, true, is_wait});
    scratch.push_back(RoundUp(sized.scratch[i], kSlotAlignment));
    starts.push_back(starts.back() + StepSeconds(plan, step, machine));
  }
}

StepRange Timeline::Lifetime(const Object& object) const {
  if (object.kind == Object::Kind::kPersistent || object.kind == Object::Kind::kTable) {
    return {0, step_count()};
  }
  if (object.uses.empty()) return {};
  return {object.uses.front().step,
          object.kind == Object::Kind::kOutput ? step_count() : object.uses.back().step + 1};
}

bool Timeline::HasSlowInput() const { return std::ranges::any_of(objects, &Object::must_leave); }

Ints Timeline::FullLoad() const {
  Ints load(step_count() + 1);
  for (const Object& object : objects) {
    const StepRange steps = Lifetime(object);
    load[steps.begin] += object.bytes;
    load[steps.end] -= object.bytes;
  }
  load.pop_back();
  std::partial_sum(load.begin(), load.end(), load.begin());
  for (size_t i = 0; i < load.size(); ++i) load[i] += scratch[i];
  return load;
}

}  // namespace thimble
