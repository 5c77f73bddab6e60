// The steps that steer a plan, and the lifetimes of buffers across its blocks.
#pragma once

#include <vector>

#include "ir/plan.h"
#include "passes/lower/buffers.h"

namespace thimble {

// Names a buffer and none of its elements.
View EmptyView(int buffer, DType dtype);

// Gives the steps that open and end each block an empty view of each buffer that is used both
// inside and outside it.
void ExtendAcrossBlocks(Plan& plan, Overwrites& may_overwrite);

}  // namespace thimble
