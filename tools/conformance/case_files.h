// The inputs and outputs that come with a case.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/onnx/import.h"

namespace thimble {

// Reads `prefix`0.pb, `prefix`1.pb and so on, one for each port. Sequences and optionals are spread
// out as ModelPort says.
absl::StatusOr<TensorMap> ReadCaseFiles(const std::string& prefix,
                                        const std::vector<OnnxPortInfo>& ports);

}  // namespace thimble
