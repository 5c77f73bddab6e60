// Placement problems and their solutions, as CSV.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/placement/placement.h"

namespace thimble {

// The search recurses once for each buffer, and best fit keeps each pair that is live together.
inline constexpr size_t kMaxProblemBuffers = 20'000;

struct Problem {
  std::vector<std::string> ids;
  std::vector<Lifetime> buffers;
};

// The first row names the columns, among which `id`, `lower`, `upper` and `size` stand in any
// order.
absl::StatusOr<Problem> ParseProblem(std::string_view csv);
std::string FormatSolution(const Problem& problem, std::span<const int64_t> offsets);

}  // namespace thimble
