// What the many spellings of attention share. Tensors are [batch, position, head, size], as the op
// table has them, unless said otherwise.
#pragma once

#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "ir/onnx/call.h"

namespace thimble {

// To or from ONNX's [batch, head, position, size].
ValueId SwapHeads(Builder& b, ValueId x);
// From and to [batch, position, head * size].
ValueId SplitHeads(Builder& b, ValueId x, int64_t heads);
ValueId JoinHeads(Builder& b, ValueId x);
// An attribute that counts heads.
absl::StatusOr<int64_t> HeadCount(OnnxCall& c, std::string_view attribute);
// `x`, after the keys or values in the input `past`. All of them are also the output `present`.
// Both of those are in ONNX's layout.
ValueId AfterPast(OnnxCall& c, ValueId x, size_t past, size_t present);

// `bias` where `allowed`, and `otherwise` elsewhere. kNoValue stands for zeros of `type`.
ValueId MaskScores(Builder& b, ValueId bias, ValueId allowed, DType type, double otherwise);
// Whether each of `keys` is no later than each of `queries`, the first of which stands at `first`.
ValueId NotAhead(Builder& b, const Dim& queries, const Dim& keys, ValueId first);

struct AttentionParts {
  ValueId q;
  ValueId k;
  ValueId v;
  ValueId bias = kNoValue;  // Broadcasts to [batch, head, query, key].
  double scale = 0;         // 0 stands for 1 / sqrt(size).
  double softcap = 0;       // 0 stands for none.
  // One more score for each head, which takes its share of the softmax and has no value.
  ValueId sink = kNoValue;
  // Whether a query that may see no key gives zeros, as in PyTorch, rather than NaN.
  bool zero_nans = false;
};

// The [batch, head, query, key] tensors on the way, in f32 or better.
struct AttentionStages {
  ValueId scaled;
  ValueId capped;
  ValueId biased;
  ValueId weights;
};

// It is the composite, unless that cannot cap, sink or show its `stages`.
absl::StatusOr<ValueId> Attend(Builder& b, const AttentionParts& parts,
                               AttentionStages* stages = nullptr);
// The two products on their own: the scaled scores in `type`, and the values that `weights` give.
absl::StatusOr<ValueId> AttentionScores(Builder& b, const AttentionParts& parts, DType type);
ValueId WeighValues(Builder& b, ValueId weights, ValueId v);

// Turns pairs among the first elements of each head, which are neighbours or half of them apart.
// The tables have a row for each position and a column for each pair, and `positions` broadcasts
// to [batch, position].
ValueId RotateHeads(Builder& b, ValueId x, ValueId positions, ValueId cos, ValueId sin,
                    bool interleaved);

}  // namespace thimble
