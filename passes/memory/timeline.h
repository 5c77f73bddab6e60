// A plan as the memory planner sees it: objects of known sizes, and the steps that use them. It is
// cheap to copy and to change, which a plan is not.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "ir/placement/placement.h"
#include "ir/plan.h"
#include "passes/memory/forecast.h"
#include "passes/memory/load.h"

namespace thimble {

// A plan, and what its device asks of memory.
struct SizedPlan {
  Plan plan;
  // For each step, the scratch of each of its methods. Each is slower and leaner than the one
  // before, and there is at least one.
  std::vector<Ints> scratch;
  int64_t alignment = kSlotAlignment;
  int64_t block_bytes = kOneBlock;  // As for Place, and aligned.
};

struct Use {
  int step;
  bool writes;
  // Whether a transfer or a collective is at work on the object since the use before.
  bool ends_flight;
};

// One for each buffer of the plan, and then one for each that is computed again.
struct Object {
  enum class Kind : uint8_t {
    kFree,        // It takes none of the budget: the caller's input, or in the slower tier.
    kTemporary,   // It may leave between two uses.
    kOutput,      // It stays from its first use on.
    kPersistent,  // A weight or state. It is either always there, or comes for its uses.
    kTable,       // A weight of which only rows are gathered. It is always there, or never.
  };

  Kind kind = Kind::kFree;
  int64_t bytes = 0;  // Enough for every size within the bounds.
  // For an input that the caller keeps in the slower tier, which counts as persistent, and for a
  // table that no block holds.
  bool must_leave = false;
  std::vector<Use> uses;  // At most one for each step, in order.
  int buffer = 0;         // The plan's, of which it may be a copy.
};

// One for each step.
struct Work {
  int step;                             // The plan's, which it may repeat.
  absl::InlinedVector<int, 4> objects;  // Those of the inputs, and then of the outputs.
  int inputs;
  bool is_wait;
  double seconds;
  double seconds_by_rows;  // If its first input is a table that has left.
  int64_t scratch;
};

struct Timeline {
  // With each step's fastest method.
  Timeline(const SizedPlan& sized, const Machine& machine);

  // Sets each object's uses, and `starts`, from `work`.
  void Update();

  int step_count() const { return static_cast<int>(work.size()); }
  double Seconds(StepRange steps) const { return starts[steps.end] - starts[steps.begin]; }
  // The steps for which an object takes memory if it never leaves.
  StepRange Lifetime(const Object& object) const;
  bool HasForcedLeave() const;
  Ints Scratch() const;
  // The bytes in use at each step if nothing leaves.
  Ints FullLoad() const;

  std::vector<Object> objects;
  std::vector<Work> work;
  std::vector<double> starts;  // Of each step, and then the end, if none ever waits.
};

}  // namespace thimble
