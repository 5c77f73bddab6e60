// Runs the test cases that ship with ONNX, and holds the results against unsupported.txt.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "ir/tensor.h"

namespace thimble {

using ModelRunner = std::function<absl::StatusOr<TensorMap>(const std::string& model_path,
                                                            const TensorMap& inputs)>;

// Of the cases in the order of their names, every `count`th from `index` on.
struct Part {
  int index = 0;
  int count = 1;
};

struct SuiteResults {
  std::string root;                           // The folder of the cases.
  std::map<std::string, absl::Status> cases;  // By names such as `node/test_abs`.
};

// Whether the case `name`, such as `test_abs`, expects the rounding errors of a transform in f32,
// which the exact answer misses by more than the tolerance. It is held to a wider one.
bool ExpectsRoundingNoise(std::string_view name);

// If $CONFORMANCE_CASES is set, only the cases whose names hold one of its comma-separated words.
absl::StatusOr<SuiteResults> RunCases(const ModelRunner& run, Part part = {});

// Adds a GoogleTest failure for each case that is not listed and does not pass, each that is listed
// and is not refused as unsupported, and each listed name that is no case. Prints the counts.
void ExpectAsListed(const absl::StatusOr<SuiteResults>& results);

}  // namespace thimble
