// The OpenCL backend as the compiler sees it. It is the same for every device, and needs no driver.
#pragma once

#include "ir/target.h"

namespace thimble {

const Target& OpenClTarget();

}  // namespace thimble
