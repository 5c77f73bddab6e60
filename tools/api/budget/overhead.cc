#include "tools/api/budget/overhead.h"

#include <link.h>
#include <malloc.h>

#include <algorithm>
#include <set>

#include "backends/cpu/cpu_target.h"
#include "backends/memory.h"
#include "ir/footprint.h"
#include "ir/largest.h"
#include "ir/state.h"
#include "ir/status.h"
#include "tools/api/executable_state.h"

namespace thimble {
namespace {

constexpr int64_t kKiB = 1024;
constexpr int64_t kMaxSets = int64_t{1} << 40;
// Sums of a few of these cannot overflow.
constexpr int64_t kFarTooMuch = int64_t{1} << 60;

// The heap and the stack of a program that has not begun its work, and its buffers for files.
constexpr int64_t kProcessHeapBytes = 3072 * kKiB;
// What a thread touches of its stack and of its part of the heap.
constexpr int64_t kThreadBytes = 192 * kKiB;
// For each operand of a step: its view, its command's tables, and the transfers that may serve it.
constexpr int64_t kOperandBytes = 4 * kKiB;
// The words in which a device's kernels report errors, for each step and in all.
constexpr int64_t kFaultWordBytes = 4;
constexpr int64_t kFaultPageBytes = kKiB;

// Every page of the program and of its libraries. Which of them become resident depends on the page
// cache, so no smaller figure is certain.
int64_t CodeBytes() {
  int64_t bytes = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t, void* sum) {
        for (const auto& segment : absl::MakeConstSpan(object->dlpi_phdr, object->dlpi_phnum)) {
          if (segment.p_type != PT_LOAD) continue;
          *static_cast<int64_t*>(sum) +=
              RoundUp(segment.p_vaddr % kPageBytes + segment.p_memsz, kPageBytes);
        }
        return 0;
      },
      &bytes);
  return bytes;
}

// Of the inputs or the outputs, without state.
int64_t PortBytes(const Plan& plan, const std::vector<TensorInfo>& ports, int StateLink::* side,
                  int64_t sets) {
  std::set<int> state;
  for (const StateLink& link : plan.signature.state) state.insert(link.*side);
  Dim bytes = 0;
  for (int i = 0; i < std::ssize(ports); ++i) {
    if (state.contains(i)) continue;
    const TensorType& type = ports[i].type;
    bytes = bytes + ElementCount(type.shape) * ByteSize(type.dtype) + kSlotAlignment;
  }
  return std::min(LargestSizes(plan.bounds).Of(bytes * sets), kFarTooMuch);
}

// What a State holds beyond the buffers of its inputs. A value that is replaced has a second block,
// and a third while that one grows.
int64_t StateOverhead(const Plan& plan) {
  Dim bytes = 0;
  for (const StateLink& link : plan.signature.state) {
    const StateUpdate::Kind kind = UpdateOf(plan, link).kind;
    if (kind == StateUpdate::Kind::kAppend) bytes = bytes + kPageBytes;
    if (kind != StateUpdate::Kind::kReplace) continue;
    const TensorType& old = plan.signature.inputs[link.input].type;
    const Dim count = ElementCount(old.shape);
    const Dim most = Max(count, ElementCount(plan.signature.outputs[link.output].type.shape));
    bytes = bytes + (most * 3 - count) * ByteSize(old.dtype) + 3 * kPageBytes;
  }
  bytes = bytes.Substitute(plan.bounds);
  return bytes.is_static() ? std::clamp<int64_t>(bytes.value(), 0, kFarTooMuch) : kFarTooMuch;
}

}  // namespace

bool IsForCpu(const Plan& plan) { return plan.target == CpuTarget().name(); }

absl::Status CheckBudgetFields(const MemoryBudget& budget) {
  if (budget.bytes < 0) return Invalid("a memory budget cannot be negative");
  if (std::min(budget.input_sets, budget.output_sets) < 0 ||
      std::max(budget.input_sets, budget.output_sets) > kMaxSets) {
    return Invalid("the sets of inputs and of outputs must number from 0 to ", kMaxSets);
  }
  return CheckThreadCount(budget.threads);
}

int64_t ProcessBytes(const Plan& plan, const MemoryBudget& budget) {
  if (!budget.whole_process || !IsForCpu(plan)) return 0;
  const Signature& signature = plan.signature;
  return CodeBytes() + kProcessHeapBytes +
         PortBytes(plan, signature.inputs, &StateLink::input, budget.input_sets) +
         PortBytes(plan, signature.outputs, &StateLink::output, budget.output_sets);
}

int64_t RunOverhead(const Plan& plan, const MemoryBudget& budget) {
  int64_t steps = 0;
  int64_t operands = 0;
  for (const Step& step : plan.steps) {
    if (step.is_transfer_or_wait()) continue;
    ++steps;
    operands += std::ssize(step.inputs) + std::ssize(step.outputs);
  }
  if (!IsForCpu(plan)) {
    return PortBytes(plan, plan.signature.inputs, &StateLink::input, 1) + StateOverhead(plan) +
           RoundUp(steps * kFaultWordBytes, kFaultPageBytes);
  }
  return ProcessBytes(plan, budget) + StateOverhead(plan) + operands * kOperandBytes + kDumpBytes +
         (ThreadsOrCores(budget.threads) + 1) * kThreadBytes;
}

void ReturnFreeHeap() { malloc_trim(0); }

}  // namespace thimble
