// Keeps what was compiled where it takes none of a memory budget.
#pragma once

#include <functional>

#include "absl/status/statusor.h"
#include "thimble/runtime.h"

namespace thimble {

using MakeExecutable = std::function<absl::StatusOr<Executable>()>;

// `compile` gives an executable with a budget and no fixed sizes or inputs. The result calls it
// until that succeeds, and from then on gives new executables from the plan and the packed weights,
// which it keeps in the slower tier. Thread-safe.
MakeExecutable CompiledOnce(MakeExecutable compile);

}  // namespace thimble
