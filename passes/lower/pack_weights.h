// Runs a plan's recipes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "ir/plan.h"
#include "ir/target.h"

namespace thimble {

// Pieces of this size stay in the cache between being read and packed, and make reads long enough.
inline constexpr int64_t kDefaultPackingBytes = 4 << 20;

// Takes the packed bytes from `offset` on within one weight. They are gone once it returns.
using PieceSink = absl::FunctionRef<absl::Status(int64_t offset, absl::Span<const std::byte>)>;

// Computes and packs one of the plan's weights, and hands all of its bytes to `sink`, in order. The
// bytes do not depend on `limit_bytes`, which is about the most that it holds at once where the
// recipe and the packing can be cut that finely.
absl::Status PackWeightInPieces(const Plan& plan, const PlanWeight& weight, const Target& target,
                                int64_t limit_bytes, PieceSink sink);

// The same into `destination`, which has PlanWeight::bytes.
absl::Status PackWeight(const Plan& plan, const PlanWeight& weight, const Target& target,
                        std::byte* destination, int64_t limit_bytes = kDefaultPackingBytes);

// An upper bound on the bytes of the tensors that those two hold. It reads no weight.
int64_t PackingBytes(const Plan& plan, const PlanWeight& weight, const Target& target,
                     int64_t limit_bytes);

// Packs every weight into its place in `destination`, which has Plan::weight_bytes.
absl::Status PackWeights(const Plan& plan, const Target& target, std::byte* destination);

}  // namespace thimble
