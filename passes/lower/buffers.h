// Buffers' lifetimes, and their reuse in place.
#pragma once

#include <vector>

#include "ir/plan.h"

namespace thimble {

// For each step and input, whether the result may take that input's place.
using Overwrites = std::vector<std::vector<bool>>;

// Whether `step` reads `buffer` only in ways that let it write its result there.
bool CanOverwrite(const Step& step, const std::vector<bool>& may_overwrite, int buffer);

// Replaces each buffer i by buffer `merged_into[i]`, and so on until one that names itself.
void MergeBuffers(Plan& plan, std::vector<int> merged_into);

// Where a step's result may overwrite an input that is a whole temporary buffer, and that nothing
// reads later, the two buffers become one. A copy that is left with nothing to do goes.
void ReuseBuffers(Plan& plan, const Overwrites& may_overwrite);

void SetLifetimes(Plan& plan);

}  // namespace thimble
