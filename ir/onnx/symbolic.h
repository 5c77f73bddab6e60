// The scalar ops on numbers that are expressions over symbols.
#pragma once

#include <optional>

#include "absl/types/span.h"
#include "ir/builder.h"

namespace thimble {

// One element of a tensor. Only a float has a denominator other than 1, which is positive. A float
// is this quotient exactly if the denominator is a power of two, and else the nearest float to it.
struct SymbolicNumber {
  Dim numerator;
  Dim denominator = 1;
};

// Nothing for a float that is not a small multiple of a power of two.
std::optional<SymbolicNumber> ToSymbolic(const Tensor& tensor, int64_t index);

// What `op` gives, as a number of type `result`, or nothing if no expression says it exactly. Where
// that holds only while numbers stay in a type's range, the range is required through `builder`.
std::optional<SymbolicNumber> ApplySymbolic(Builder& builder, ScalarOp op, DType result,
                                            absl::Span<const SymbolicNumber> operands);

// Whether an expression is so long that going on with it could take exponential time.
bool IsUnwieldy(const Dim& dim);

}  // namespace thimble
