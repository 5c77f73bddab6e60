// From a plan's steps, whose sizes are expressions, to calls with numbers.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "backends/check_plan.h"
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

// Sets the offsets of `operands` anew, for a step whose other sizes are as BindCall found them, and
// tells `use` the size of each buffer that it touches. Allocates nothing unless it fails.
absl::Status Relocate(const Plan& plan, const Step& step, const DimValues& dims,
                      std::vector<Location>& operands,
                      absl::FunctionRef<absl::Status(int buffer, int64_t bytes)> use);

using ScratchOfCall = absl::FunctionRef<absl::StatusOr<int64_t>(const KernelCall&)>;

// For each step, some values of KernelCall::scratch_limit. With each, it runs at every size within
// the bounds. With the first it takes its fastest method at the bounds, and each of the others
// makes it take a leaner one. `rules` are those of a plan from a file.
absl::StatusOr<std::vector<Ints>> FindScratchLimits(const Plan& plan, ScratchOfCall scratch_of,
                                                    absl::Span<const StepRule> rules = {});

}  // namespace thimble
