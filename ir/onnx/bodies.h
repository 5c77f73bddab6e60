// Builds branches and loops from functions that add their nodes as if to the graph itself.
#pragma once

#include <cstddef>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ir/onnx/run_time.h"

namespace thimble {

// The outputs of the branch that the bool scalar chooses. Both branches are kept if the condition
// is not known and their outputs have the same element types and ranks. Otherwise the error says
// what would make it known.
absl::StatusOr<ValueList> BuildBranch(RunTime& run, ValueId condition,
                                      absl::FunctionRef<absl::StatusOr<ValueList>(bool)> branch);

struct LoopSpec {
  ValueId trips = kNoValue;      // The most, as an i64 scalar.
  ValueId condition = kNoValue;  // For the first trip, as a bool scalar.
  ValueList initial;
  size_t stacked_count = 0;
  int64_t unroll_up_to = 1;  // Trips, even if the run could repeat them.
};

// What one trip gives.
struct Trip {
  ValueId condition = kNoValue;  // Needed if the loop has one.
  ValueList carried;
  ValueList stacked;
};

using TripFunction =
    absl::FunctionRef<absl::StatusOr<Trip>(const Dim& index, const ValueList& carried)>;

// The last carried values, and then the others of all trips, stacked along a new first axis. A loop
// that carries a sequence or changes a rank is unrolled. `trip` is called any number of times.
absl::StatusOr<ValueList> BuildLoop(RunTime& run, const LoopSpec& spec, TripFunction trip);

}  // namespace thimble
