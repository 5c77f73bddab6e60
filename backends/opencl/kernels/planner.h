// What the planners of all kernels share: the call's tensors, scratch, and the device's shape.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "backends/device.h"
#include "backends/opencl/kernels/launch.h"
#include "backends/opencl/kernels/layout.h"

namespace thimble::opencl {

// A tensor that a launch can reach.
struct Array : Operand {
  MemoryArgument memory;

  // The same memory as unsigned integers, which move without any arithmetic.
  Array AsBits() const;
};

// The axes of `shape`, with a stream for each of `arrays`, which broadcast to it.
std::vector<Layout::Axis> AxesOf(const Ints& shape, absl::Span<const Array> arrays);

// Items of one work-group that share a task, such as a row to sum. A group holds several teams.
struct Team {
  int group_items;
  int size;     // A power of two.
  int spacing;  // Between its members' local ids. The items in between have the next tasks.

  int64_t GroupsFor(int64_t tasks) const { return DivideUp(tasks, group_items / size); }
};

// The launches of one call, while they are made.
class Planner {
 public:
  Planner(const KernelCall& call, const DeviceTraits& device);

  const Attributes& attributes() const { return *attributes_; }
  const DeviceTraits& device() const { return *device_; }
  absl::Span<const Array> inputs() const { return inputs_; }
  absl::Span<const Array> epilogue_operands() const;
  const Array& result() const { return result_; }
  bool is_last_resort() const { return is_last_resort_; }

  // A dense tensor that lasts for the rest of the call.
  Array Scratch(DType dtype, Ints shape);

  // The size of a group whose items are independent, and of one whose items wait for each other.
  int group_items() const;
  int cooperating_items() const { return device_->is_cpu ? 1 : group_items(); }

  // For tasks of `length` elements each, of which `neighbours` in a row lie side by side in memory.
  Team ChooseTeam(int64_t length, int64_t neighbours) const;

  // The vector width for the inner axis of `layout`, which may be 1. Its first streams must then
  // have just these `strides`, and the others 0 or 1. The launch touches about `elements`.
  int ChooseWidth(const Layout& layout, const Ints& strides, int64_t elements) const;

  Launches launches;

 private:
  const Attributes* attributes_;
  const DeviceTraits* device_;
  bool is_last_resort_;
  std::vector<Array> inputs_;
  Array result_;
};

// Each plans a call of the kernel of that name, which launch.cc has found the device able to run.
using KernelPlanner = void(Planner&);
KernelPlanner PlanCopy, PlanMap, PlanDims, PlanIota, PlanReduce, PlanMapReduce, PlanTypedMatMul,
    PlanArgReduce, PlanScan, PlanSoftmax, PlanNorm, PlanNormGrad, PlanPool, PlanPoolGrad, PlanFold,
    PlanGather, PlanScatter, PlanSort;

// The shape that the operands of a map broadcast to.
Ints BroadcastShape(absl::Span<const Array> operands);

// Adds a launch that casts each element of `from`. With `may_be_in_place`, it does nothing if the
// two turn out to start at one address.
void AddCast(Planner& planner, const Array& from, const Array& to, bool may_be_in_place = false);

}  // namespace thimble::opencl
