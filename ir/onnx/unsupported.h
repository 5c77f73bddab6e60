// Finds the ops of a model that do not import.
#pragma once

#include "absl/status/status.h"
#include "ir/onnx/model.h"

namespace thimble {

// An Unimplemented error that lists every op without a lowering in `graph`, its subgraphs and the
// functions that they call. Ops inside the branches of an If cause no error by themselves, since
// the branch may never be taken.
absl::Status CheckOpsSupported(const OnnxModel& model, const OnnxGraph& graph);

}  // namespace thimble
