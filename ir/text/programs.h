// Scalar programs as text.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "ir/scalar_op.h"
#include "ir/text/scanner.h"

namespace thimble::text {

// Such as `add` or `cast<i32>`.
std::string PrintScalarOp(const ScalarInstruction& instruction);
std::string PrintProgram(const ScalarProgram& program);

// The text holds the types of casts alone, so the results of these two need AssignTypes.
ScalarInstruction ParseScalarOpName(Scanner& scanner);
ScalarProgram ParseProgram(Scanner& scanner, int input_count);
absl::Status AssignTypes(ScalarProgram& program, std::vector<DType> inputs);

}  // namespace thimble::text
