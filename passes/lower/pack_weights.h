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

// Below this, a band of a large matrix is read in runs so short that system calls take most of the
// time.
inline constexpr int64_t kDefaultPackingBytes = 4 << 20;

// Takes the packed bytes from `offset` on within one weight. They are gone once it returns.
using PieceSink = absl::FunctionRef<absl::Status(int64_t offset, absl::Span<const std::byte>)>;

// Computes and packs one of the plan's weights, and hands all of its bytes to `sink`, in order. The
// bytes do not depend on `limit_bytes`, which is about the most that it holds at once where the
// recipe and the packing can be cut that finely.
absl::Status PackWeightInPieces(const Plan& plan, const PlanWeight& weight, const Target& target,
                                int64_t limit_bytes, PieceSink sink);

// An upper bound on the bytes of the tensors that such a call holds. It reads no weight.
int64_t PackingBytes(const Plan& plan, const PlanWeight& weight, const Target& target,
                     int64_t limit_bytes);

// The same bytes, into zeroed memory that is aligned to 64. It takes larger pieces, for speed.
absl::Status PackWeight(const Plan& plan, const PlanWeight& weight, const Target& target,
                        std::byte* destination);

// Packs every weight into its place among Plan::weight_bytes such bytes, on up to `threads`.
absl::Status PackWeights(const Plan& plan, const Target& target, std::byte* destination,
                         int threads = 1);

}  // namespace thimble
