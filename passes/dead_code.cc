#include "passes/dead_code.h"

#include "passes/editor.h"

namespace thimble {

absl::StatusOr<bool> RemoveDeadCode(Graph& graph) { return Editor(graph).Run({}); }

}  // namespace thimble
