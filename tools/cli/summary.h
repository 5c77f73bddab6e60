// A few lines that tell a person what a tensor holds.
#pragma once

#include <string>
#include <string_view>

#include "ir/tensor.h"

namespace thimble {

// The type, the first values, the range, and the largest values with their positions.
std::string Summarize(std::string_view name, const Tensor& tensor);

}  // namespace thimble
