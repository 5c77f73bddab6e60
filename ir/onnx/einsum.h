// Einstein summation as transposes, sums and matrix products.
#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/builder.h"

namespace thimble {

// As numpy.einsum. Contracts the operands from left to right.
absl::StatusOr<ValueId> BuildEinsum(Builder& b, std::string_view equation,
                                    absl::Span<const ValueId> operands);

}  // namespace thimble
