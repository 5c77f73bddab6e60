// Scalar programs as OpenCL C 1.2, with the evaluator's meaning for every op and type.
#pragma once

#include <string>
#include <string_view>

#include "absl/types/span.h"
#include "ir/scalar_op.h"

namespace thimble::opencl {

// The OpenCL C type of `width` elements in registers. f16 and bf16 are held in a float, and a bool
// is a uchar that is 0 or 1.
std::string ValueType(DType dtype, int width = 1);

// Whether the program can only run on a device with doubles.
bool UsesDoubles(const ScalarProgram& program, absl::Span<const DType> inputs);

// Source that defines the function `name`, which takes a ValueType for each input and returns one.
// `width` is 1, 2, 4, 8 or 16. The source stands alone, and several may share a program: whatever
// else it defines starts with `scalar_` or `SCALAR_`.
std::string PrintFunction(std::string_view name, const ScalarProgram& program,
                          absl::Span<const DType> inputs, int width = 1);

}  // namespace thimble::opencl
