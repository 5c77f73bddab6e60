// Updates of state in place.
#pragma once

#include <vector>

#include "ir/plan.h"
#include "passes/lower/buffers.h"

namespace thimble {

// A link whose output is concat(input, ...), perhaps between two transposes that cancel.
struct Append {
  StateLink link;
  ValueId whole;  // The result of the concat, whose first part is in place already.
  // Of the input, and of `whole`, in the input's buffer.
  Shape input_strides;
  Shape whole_strides;
};

std::vector<Append> FindAppends(const Graph& graph);

// Takes a plan in which each linked output of its input's type still has a buffer, and moves it
// into the input's. It is written there directly if no step needs the old value by then, and is
// otherwise copied there as soon as none does.
void UpdateStateInPlace(Plan& plan, Overwrites& may_overwrite);

}  // namespace thimble
