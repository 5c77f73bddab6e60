// Tells a model's parameters from its other constants, and undoes what exporters do to them.
#pragma once

#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "ir/onnx/train/editable_model.h"

namespace thimble {

// Gives each parameter an initializer of its own, where an exporter has merged equal ones or has
// written them all as Constant nodes. The model computes what it did.
absl::Status SeparateWeights(EditableModel& model);

// The float initializers, less those that are part of a formula: masks, and numbers that an
// exporter has lifted out of the code.
absl::StatusOr<std::set<std::string>> FindParameters(EditableModel& model);

}  // namespace thimble
