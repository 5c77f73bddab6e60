// The weights file: the block of a plan's packed weights, laid out to be mapped.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ir/io/atomic_file.h"
#include "ir/plan.h"

namespace thimble {

// Where the block starts: a multiple of the page size of every supported CPU.
inline constexpr int64_t kWeightsOffset = 64 << 10;
// Checking this much takes less than the noise of starting a process.
inline constexpr int64_t kAlwaysVerifiedBytes = 1 << 20;

struct WeightsInfo {
  struct Entry {
    std::string name;  // The model's weights that it is made from, or `literal`.
    TensorType type;   // Before packing.
    int64_t offset = 0;
    int64_t bytes = 0;
    uint64_t checksum = 0;
  };

  uint64_t executable_id = 0;
  int64_t bytes = 0;
  std::vector<Entry> entries;  // They rise, and do not overlap.
};

// Takes the bytes from `offset` on within one packed weight.
using WeightSink = absl::FunctionRef<absl::Status(int64_t offset, absl::Span<const std::byte>)>;
// Hands all the bytes of one packed weight to the sink, in order.
using WeightPacker = absl::FunctionRef<absl::Status(const PlanWeight&, WeightSink)>;

absl::Status WriteWeights(AtomicFile& file, const Plan& plan, uint64_t executable_id,
                          WeightPacker pack);

// Reads and checks everything but the block.
absl::StatusOr<WeightsInfo> ReadWeightsInfo(const ByteSource& file);
// Reads the whole block. The error names the first damaged tensor.
absl::Status VerifyWeights(const ByteSource& file, const WeightsInfo& info);

// Where the block starts in `file`, which must have been written for this executable and plan. It
// is verified if `verify` is set or it is small.
absl::StatusOr<int64_t> FindWeightBlock(const ByteSource& file, uint64_t executable_id,
                                        const Plan& plan, bool verify);

// The block of the file at `path`, checked likewise. The file must not be changed in place while
// mapped.
absl::StatusOr<std::shared_ptr<const std::byte>> MapWeights(const std::string& path,
                                                            uint64_t executable_id,
                                                            const Plan& plan, bool verify);

}  // namespace thimble
