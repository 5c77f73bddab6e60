// Runs the test cases that ship with ONNX, and holds the results against unsupported.txt.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/tensor.h"

namespace thimble {

using ModelRunner = std::function<absl::StatusOr<std::vector<Tensor>>(
    const std::string& model_path, absl::Span<const Tensor> inputs)>;

// Of the cases in the order of their names, every `count`th from `index` on.
struct Part {
  int index = 0;
  int count = 1;
};

// Adds a GoogleTest failure for each case that is not listed and does not pass, each that is listed
// and is not refused as unsupported, and each listed name that is no case. Prints the counts.
void RunConformanceSuite(const ModelRunner& run, Part part = {});

}  // namespace thimble
