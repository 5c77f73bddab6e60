#include "passes/memory/timeline.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "ir/largest.h"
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

Timeline::Timeline(const SizedPlan& sized, const Machine& machine) {
  const Plan& plan = sized.plan;
  std::set<int> state_inputs;
  for (const StateLink& link : plan.signature.state) state_inputs.insert(link.input);
  LargestSizes largest(plan.bounds);
  for (int i = 0; i < std::ssize(plan.buffers); ++i) {
    const Buffer& buffer = plan.buffers[i];
    const Object::Kind kind = KindOf(buffer, state_inputs);
    const int64_t bytes = kind == Object::Kind::kFree ? 0 : largest.Of(buffer.bytes);
    objects.push_back({.kind = kind,
                       .bytes = RoundUp(bytes, sized.alignment),
                       .must_leave = kind == Object::Kind::kPersistent && buffer.is_slow,
                       .buffer = i});
  }
  for (int i = 0; i < std::ssize(plan.steps); ++i) {
    const Step& step = plan.steps[i];
    Work& added = work.emplace_back(Work{.step = i,
                                         .inputs = static_cast<int>(step.inputs.size()),
                                         .is_wait = step.kernel == kWaitKernel,
                                         .seconds = StepSeconds(plan, step, machine),
                                         .scratch = RoundUp(sized.scratch[i][0], sized.alignment)});
    for (size_t j = 0; j < step.inputs.size(); ++j) {
      added.objects.push_back(step.inputs[j].buffer);
      Object& object = objects[step.inputs[j].buffer];
      if (object.kind != Object::Kind::kTable) continue;
      if (ReadsFewRows(plan, step, j)) {
        added.seconds_by_rows = GatherRowsSeconds(plan, step, machine);
      } else {
        object.kind = Object::Kind::kPersistent;
      }
    }
    for (const View& view : step.outputs) added.objects.push_back(view.buffer);
  }
  for (Object& object : objects) {
    object.must_leave |= object.kind == Object::Kind::kTable && object.bytes > sized.block_bytes;
  }
  Update();
}

void Timeline::Update() {
  for (Object& object : objects) object.uses.clear();
  starts = {0};
  for (int i = 0; i < step_count(); ++i) {
    for (int j = 0; j < std::ssize(work[i].objects); ++j) {
      AddUse(objects[work[i].objects[j]], {i, j >= work[i].inputs, work[i].is_wait});
    }
    starts.push_back(starts.back() + work[i].seconds);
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

bool Timeline::HasForcedLeave() const { return std::ranges::any_of(objects, &Object::must_leave); }

Ints Timeline::Scratch() const {
  Ints bytes(work.size());
  std::ranges::transform(work, bytes.begin(), &Work::scratch);
  return bytes;
}

Ints Timeline::FullLoad() const {
  Ints load(step_count() + 1);
  for (const Object& object : objects) {
    const StepRange steps = Lifetime(object);
    load[steps.begin] += object.bytes;
    load[steps.end] -= object.bytes;
  }
  load.pop_back();
  std::partial_sum(load.begin(), load.end(), load.begin());
  for (size_t i = 0; i < load.size(); ++i) load[i] += work[i].scratch;
  return load;
}

}  // namespace thimble
