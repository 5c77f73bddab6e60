// Gives every framework the same inputs, and judges the outputs.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "tools/bench/config.h"
#include "tools/bench/launcher.h"

namespace thimble {

// A job for the test at this batch size (zero for none given), with its files in `folder`. For an
// ONNX model and no inputs it writes random ones, which depend on the seed and the sizes alone.
absl::StatusOr<BenchJob> PrepareJob(const BenchTest& test, int64_t batch,
                                    const std::string& folder);

// The worst output's largest difference over its largest expected value. Integers must be equal,
// and so must what is not finite. An output that is missing or of another shape is an error.
absl::StatusOr<double> OutputError(const std::string& actual_npz, const std::string& expected_npz);

struct AnswerVerdict {
  std::string checked_against;  // Empty if there was nothing to check against.
  double error = 0;
};

// Checks the outputs in `file` against those that the test names, or else against all the others
// in its folder, which must have come from the same model and inputs. If those disagree, the
// reference evaluator decides. A wrong answer is an error, and its file is removed.
absl::StatusOr<AnswerVerdict> JudgeAnswer(const BenchTest& test, const std::string& inputs,
                                          const std::string& file);

}  // namespace thimble
