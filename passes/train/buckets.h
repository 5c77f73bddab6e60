// Sums of many tensors over the processes, in few messages.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "ir/builder.h"

namespace thimble {

// A message of this size takes far longer to send than to start, even on a fast network.
inline constexpr int64_t kBucketBytes = int64_t{1} << 20;

// The all_reduce of each of `values`, whose shapes are static. One of `bucket_bytes` or more is
// summed where it lies. Smaller ones that are ready at about the same time are joined up to that.
std::vector<ValueId> SumOverProcesses(Builder& b, absl::Span<const ValueId> values,
                                      int64_t bucket_bytes = kBucketBytes);

}  // namespace thimble
