// From a plan's steps, whose sizes are expressions, to calls with numbers.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "backends/device.h"
#include "ir/plan.h"

namespace thimble {

// A place in a buffer, in bytes.
struct Location {
  int buffer;
  int64_t offset;
};

struct BoundCall {
  KernelCall call;
  std::vector<Location> operands;  // The inputs, then the outputs.

  // An empty call is never made.
  bool is_empty() const { return ElementCount(call.outputs[0].shape) == 0; }
};

// Checks that each view lies inside its buffer. The result refers to `step`.
absl::StatusOr<BoundCall> BindCall(const Plan& plan, const Step& step, const DimValues& dims);

using ScratchOfCall = absl::FunctionRef<absl::StatusOr<int64_t>(const KernelCall&)>;

// The scratch of each step, with every symbol at its bound.
absl::StatusOr<Ints> ScratchBytes(const Plan& plan, ScratchOfCall scratch_of);

}  // namespace thimble
