// The cases whose expected outputs are one generator's draws, which no other generator gives.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "ir/tensor.h"
#include "tools/conformance/suite.h"

namespace thimble {

// `name` is such as `test_bernoulli`.
bool ExpectsParticularDraws(std::string_view name);

// Runs the model on many copies of its first input. Each output element must be one of the two
// values that it can have, and each as often as its probability says.
absl::Status CheckDistribution(const std::string& model_path, const TensorMap& named,
                               const ModelRunner& run);

}  // namespace thimble
