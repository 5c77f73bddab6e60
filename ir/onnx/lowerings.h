// The table of ONNX ops. A new op is one function and one row in the ops_*.cc file of its theme.
#pragma once

#include <cstdint>
#include <limits>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/onnx/call.h"

namespace thimble {

// A node's first output.
using OnnxResult = absl::StatusOr<ValueId>;

struct OnnxLowering {
  static constexpr size_t kAny = std::numeric_limits<size_t>::max();
  // kWide is for an op of several steps, of which one could overflow or lose its digits in a 16-bit
  // float though the result would not. Its float outputs must have the type of its first input.
  enum Intermediates : uint8_t { kNarrow, kWide };

  std::string_view op;
  OnnxResult (*lower)(OnnxCall&);
  // The first `min_inputs` are present when `lower` runs.
  size_t min_inputs = 1;
  size_t max_inputs = 1;
  // Those of every opset, with spaces between. A node with any other is refused.
  std::string_view attributes;
  Intermediates intermediates = kNarrow;
};

// Null if the op has none.
const OnnxLowering* FindLowering(std::string_view op);

// Whether the op may be given a sequence, or an optional that is empty.
bool TakesContainers(std::string_view op);

// Checks the node against the row, and then lowers it.
absl::Status RunLowering(const OnnxLowering& lowering, const OnnxNode& node, OnnxCall& call);

absl::Span<const OnnxLowering> AttentionLowerings();
absl::Span<const OnnxLowering> ControlLowerings();
absl::Span<const OnnxLowering> ElementwiseLowerings();
absl::Span<const OnnxLowering> FeatureLowerings();
absl::Span<const OnnxLowering> FusedAttentionLowerings();
absl::Span<const OnnxLowering> FusedLowerings();
absl::Span<const OnnxLowering> IndexLowerings();
absl::Span<const OnnxLowering> MatrixLowerings();
absl::Span<const OnnxLowering> NormLowerings();
absl::Span<const OnnxLowering> OptimizerLowerings();
absl::Span<const OnnxLowering> QuantizedLowerings();
absl::Span<const OnnxLowering> RandomLowerings();
absl::Span<const OnnxLowering> RecurrentLowerings();
absl::Span<const OnnxLowering> ReduceLowerings();
absl::Span<const OnnxLowering> RegressorLowerings();
absl::Span<const OnnxLowering> ResizeLowerings();
absl::Span<const OnnxLowering> SampleLowerings();
absl::Span<const OnnxLowering> SelectLowerings();
absl::Span<const OnnxLowering> SequenceLowerings();
absl::Span<const OnnxLowering> ShapeLowerings();
absl::Span<const OnnxLowering> SignalLowerings();
absl::Span<const OnnxLowering> WindowLowerings();

}  // namespace thimble
