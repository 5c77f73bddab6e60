// The CPU backend as the compiler sees it. It is the same for every instruction set.
#pragma once

#include "ir/target.h"

namespace thimble {

const Target& CpuTarget();

}  // namespace thimble
