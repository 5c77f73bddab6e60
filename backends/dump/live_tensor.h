// Reads the tensors of a run that is under way, for a StepObserver.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "backends/dump/elements.h"
#include "backends/step_observer.h"
#include "ir/tensor.h"

namespace thimble {

// A plain copy of an operand of the present step, in the view's shape and element type, wherever it
// lies. A packed weight is unpacked, or is an Unimplemented error if its target gives no layout.
absl::StatusOr<Tensor> ReadOperand(const LiveRun& run, const View& view);

// For each buffer, the weight's or the input's that a transfer fills it from, or else itself.
std::vector<int> HomeBuffers(const Plan& plan);

// Null unless the buffer `home` is a weight.
const PlanWeight* WeightAt(const Plan& plan, int home);

// How the elements of `view` lie in its buffer, which holds `weight` if that is not null.
absl::StatusOr<Elements> ArrangementOf(const LiveRun& run, const View& view,
                                       const PlanWeight* weight);

// Makes such elements readable. Those on a device are copied to the host, and any others stay where
// they are, and so hold until a step writes to the buffer.
absl::Status Fetch(const LiveRun& run, int buffer, Elements& elements);

}  // namespace thimble
