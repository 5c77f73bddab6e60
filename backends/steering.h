// Follows the control steps of a plan, and knows which other steps they bear on.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ir/plan.h"

namespace thimble {

// Whether the plan has a control step or a symbol that the run sets.
bool IsSteered(const Plan& plan);

// For a plan from a file, whose views have been checked: whether its control steps and the run's
// symbols keep to what ir/plan.h says.
absl::Status CheckSteering(const Plan& plan);

class Steering {
 public:
  // The plan must outlive it.
  explicit Steering(const Plan& plan);

  // Whether the step is made ready only when the run reaches it: it steers, may be skipped, or
  // depends on the run's symbols.
  bool is_late(size_t step) const { return steps_[step].is_late; }
  bool steers(size_t step) const { return steps_[step].steers; }
  // Whether the places of its operands may depend on the run's symbols.
  bool moves(size_t step) const { return steps_[step].moves; }
  // Whether its shapes, strides or attributes differ from those at the last call.
  bool NoteSizes(size_t step, const DimValues& dims);

  // Sets the run's symbols to 0.
  void Reset(DimValues& dims) const;
  // Does a control step, and gives the step that comes next. `read` gives the scalar that is the
  // first operand of a step.
  absl::StatusOr<size_t> Steer(size_t step, DimValues& dims,
                               absl::FunctionRef<absl::StatusOr<int64_t>(size_t)> read) const;

 private:
  struct Facts {
    bool is_late = false;
    bool steers = false;
    bool moves = false;
    DimValues sizes;
  };

  const Plan* plan_;
  std::vector<Facts> steps_;
  // For `if` its `else`, for `else` and `while` their `end`, and for `end` the step that it closes.
  std::vector<size_t> partners_;
};

}  // namespace thimble
