// A plan as the memory planner sees it: objects of known sizes, and the steps that use them.
#pragma once

#include <cstdint>
#include <vector>

#include "ir/plan.h"
#include "passes/memory/forecast.h"
#include "passes/memory/load.h"

namespace thimble {

// A plan, and the scratch of each of its steps.
struct SizedPlan {
  Plan plan;
  Ints scratch;
};

struct Use {
  int step;
  bool writes;
  // Whether a transfer or a collective is at work on the object since the use before.
  bool ends_flight;
};

// One for each buffer.
struct Object {
  enum class Kind : uint8_t {
    kFree,        // It takes none of the budget: the caller's input, or in the slower tier.
    kTemporary,   // It may leave between two uses.
    kOutput,      // It stays from its first use on.
    kPersistent,  // A weight or state. It is either always there, or comes for its uses.
    kTable,       // A weight of which only rows are gathered. It is always there, or never.
  };

  Kind kind = Kind::kFree;
  int64_t bytes = 0;
  // For an input that the caller keeps in the slower tier. It counts as persistent.
  bool must_leave = false;
  std::vector<Use> uses;  // At most one for each step, in order.
};

struct Timeline {
  Timeline(const SizedPlan& sized, const Machine& machine);

  int step_count() const { return static_cast<int>(scratch.size()); }
  double Seconds(StepRange steps) const { return starts[steps.end] - starts[steps.begin]; }
  // The steps for which an object takes memory if it never leaves.
  StepRange Lifetime(const Object& object) const;
  bool HasSlowInput() const;
  // The bytes in use at each step if nothing leaves.
  Ints FullLoad() const;

  std::vector<Object> objects;
  Ints scratch;
  std::vector<double> starts;  // Of each step, and then the end, if none ever waits.
};

}  // namespace thimble
