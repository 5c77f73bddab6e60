#pragma once

#include "passes/editor.h"

namespace thimble {

// op(f(cast(w))) => op(f(cast{deferred}(w))) for a large narrow w, and
// gather(f(cast(w)), i) => f(cast(gather(w, i)))
ValueId DeferWidening(Editor& editor, const Node& node);

}  // namespace thimble
